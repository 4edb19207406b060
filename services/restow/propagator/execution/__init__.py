"""From a binding's shares to a copy in each member, and a report on each copy.

- dispatcher: what happens to one resource in one member. The entry point.
- sender: what the copy should be, and whether it may be written now.
- applier: the requests that write it.
- authorship, managed_fields: which fields users wrote, and which belong to the member.
- jobs: how work that runs to completion runs only once.
"""

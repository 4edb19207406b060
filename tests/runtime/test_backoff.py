from restow.runtime.backoff import TokenBucket


def test_a_bucket_allows_its_burst_and_then_its_rate():
    bucket = TokenBucket(per_second=2, burst=3)
    assert [bucket.take(now=100) for _ in range(5)] == [0, 0, 0, 0.5, 1]
    assert bucket.wait(now=110) == 0

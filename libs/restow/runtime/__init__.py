"""What every service process needs, whatever it does. Nothing here talks to Kubernetes."""

"""The helper that runs on the login host: standard library only, valid on Python 3.6, sent and never installed."""

"""The books are all that follows a finished exchange: checks, its log line, span and record.

`keeper` has the one class that keeps them. A command that serves runs it in a worker process, so
that it never takes the interpreter from the relay: `parent` and `child` are the two ends, `channel`
lies between them, and `crossing` is an exchange's form on the way. Others run it on a thread.
"""

"""Send each exchange to an OpenTelemetry collector as one span, with no text of its payloads.

The rest of hopdiff imports only `switch`, which loads the other files and the SDK if tracing is on.
"""

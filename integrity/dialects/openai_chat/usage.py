"""Read the usage of Chat and of Responses, as OpenAI and the servers that follow it write it.

They mix the two APIs' names with their own. Some leave thinking out of the output's count, or sound
or the cache out of the input's, and only the total shows it.
"""

from ...jsontext.node import Node
from ..reading import count
from ..transcript import Usage

_CACHE_READS = "cached_tokens num_cached_tokens prompt_cache_hit_tokens cache_read_input_tokens"
_CACHE_WRITES = "cache_write_tokens cache_creation_tokens cache_creation_input_tokens"


def read_usage(usage: Node) -> Usage:
    def detail(side: Node, names: str) -> int | None:
        counts = [count(holder.field(*names.split())) for holder in (side, usage)]
        return max((count for count in counts if count is not None), default=None)

    of_input = usage.field("prompt_tokens_details", "input_tokens_details")
    of_output = usage.field("completion_tokens_details", "output_tokens_details")
    read = count(usage.field("prompt_tokens", "input_tokens"))
    written = count(usage.field("completion_tokens", "output_tokens"))
    cached, stored = detail(of_input, _CACHE_READS), detail(of_input, _CACHE_WRITES)
    prompt, thought = read, detail(of_output, "reasoning_tokens")
    if read is not None and written is not None:
        apart = max((count(usage.field("total_tokens")) or 0) - read - written, 0)
        if apart == (cached or 0) + (stored or 0):
            prompt = read = read + apart
        elif apart == detail(of_input, "audio_tokens"):
            read += apart
        else:
            written, thought = written + apart, thought or apart
    return Usage(
        input_tokens=read,
        output_tokens=written,
        prompt_tokens=prompt,
        cached_tokens=cached,
        cache_write_tokens=stored,
        reasoning_tokens=thought,
        path=usage.path or ("usage",),
    )

"""One call of a tool and its result, in each API's form."""

import json

from .bodies import with_tool_result


def tool_turn(api, result, arguments=None):
    arguments = arguments or {"path": "conf/.env"}
    if api == "openai-chat":
        return with_tool_result(result, json.dumps(arguments))
    if api == "openai-responses":
        call = {"type": "function_call", "call_id": "c1", "name": "read"}
        output = {"type": "function_call_output", "call_id": "c1", "output": result}
        return {"model": "m", "input": [call | {"arguments": json.dumps(arguments)}, output]}
    if api == "anthropic-messages":
        call = {"type": "tool_use", "id": "c1", "name": "read", "input": arguments}
        output = {"type": "tool_result", "tool_use_id": "c1", "content": result}
        turns = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [output]}]
        return {"model": "m", "messages": turns}
    call = {"functionCall": {"id": "c1", "name": "read", "args": arguments}}
    output = {"functionResponse": {"id": "c1", "name": "read", "response": {"output": result}}}
    return {"contents": [{"role": "model", "parts": [call]}, {"role": "user", "parts": [output]}]}

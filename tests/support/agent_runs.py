"""An agent's conversation in Anthropic's API, with thinking and tools, as exchanges."""

from .bodies import PATHS
from .flows import Rig

SOURCE = "\n".join(f"const total{n} = orders.filter(isOpen).length + {n};" for n in range(300))
TOOL = {"name": "read_file", "description": "Reads a file.", "input_schema": {"type": "object"}}


def thinking(text):
    return {"type": "thinking", "thinking": text, "signature": "c2lnbmVk"}


def call(name, number=0, **arguments):
    return {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": arguments}


def result(content, number=0):
    return {"type": "tool_result", "tool_use_id": f"toolu_{number}", "content": content}


class AgentRun:
    def __init__(self, settings=""):
        self.rig, self._headers = Rig(settings), {"X-Hopdiff-Conversation": "run"}
        self.system, self.messages, self.exchanges = "You are an agent.", [], []

    def turn(self, said, *answer, tokens=None, stop_reason="end_turn"):
        self.messages.append({"role": "user", "content": said})
        reply = {"type": "message", "role": "assistant", "content": list(answer)}
        reply |= {} if tokens is None else {"usage": {"input_tokens": tokens, "output_tokens": 12}}
        exchange = self.send(reply | {"id": "msg", "model": "m", "stop_reason": stop_reason})
        self.messages.append({"role": "assistant", "content": list(answer)})
        return exchange

    def send(self, reply, **how):
        body = {"model": "m", "system": self.system, "tools": [TOOL], "messages": self.messages}
        path = PATHS["anthropic-messages"]
        exchange = self.rig.exchange(body, reply, path, self._headers, **how)
        self.exchanges.append(self.rig.checked(exchange))
        return self.exchanges[-1]


def long_run(settings=""):
    """It has 62 turns. The second reads a long file, and the last makes up a line of it."""
    run = AgentRun(f'{settings}\n[watch]\nignore = ["reply.off_spec"]')  # Only one tool is offered.
    run.turn("Zephyrine wants it tidied.", thinking("Read it."), call("read_file", path="a.js"))
    for n in range(60):
        output = SOURCE if n == 0 else f"order {n} is gone"
        deletion = call("delete_order", n + 1, order_id=4711 + n, force=True)
        run.turn([result(output, n)], thinking(f"Order {n} is next."), deletion)
    made_up = "const total7 = orders.filter(isClosed).length + 7;"
    edit = call("Edit", 99, file_path="a.js", old_string=made_up, new_string="const total7 = 7;")
    run.turn([result("done", 60)], edit)
    return run

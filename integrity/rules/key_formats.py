"""These RE2 patterns describe keys that can be told by their own form."""

_PEM_LABEL = r" [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
PRIVATE_KEY_OPENING = f"-----BEGIN{_PEM_LABEL}"

# `\\n` is a line end inside JSON or source text.
_SPACE = r"(?:\s|\\+[rnt])"
# A tool may put a line's number before it, with its file's name, or the sign of a diff or comment.
_MARGIN = r"(?:(?:[\w./-]+[:-])?\d+(?: ?(?:[:|│→-]|\\+u2192|\\+u2502))?|[\w./-]+:|[-+<>#*|]|//)"
# In source, each line may be a literal of its own.
_CLOSES, _OPENS = r"""(?:\\*["'](?:,| ?[+.]| ?\\)?)""", r"""(?:b?\\*["'])"""
_BREAK = rf"(?:{_SPACE}*{_CLOSES})?{_SPACE}+(?:{_MARGIN}{_SPACE}*){{0,4}}{_OPENS}?"
# Some writers of JSON escape the three signs.
_BASE64 = r"(?:[A-Za-z0-9+/=]|\\+(?:/|u002[bBfF]|u003[dD]))"
# A key that was cut short has no closing line.
PRIVATE_KEY = (
    rf'{PRIVATE_KEY_OPENING}(?:{_BREAK}[A-Za-z-]+: [^\n\\"]+){{0,6}}'
    rf"(?:{_BREAK}{_BASE64}{{16,}})+"
    rf"(?:(?:{_BREAK}{_BASE64}+){{0,2}}(?:{_BREAK})?-----END{_PEM_LABEL})?"
)

_GITLAB_KINDS = "pat|oas|dt|rt|rtr|cbt|ptt|ft|imt|agent|wt|soat|ffct"
# A routable token goes on with its version, and then its length and checksum.
_GITLAB_TAIL = r"(?:(?:\.[0-9a-z]{2})?\.[\w-]{7,})*"
PREFIXED_KEYS = {
    "OpenAI, Anthropic, OpenRouter": r"sk-[\w-]{20,}",
    "Stripe": r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}",
    "AWS": r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    "Bedrock": r"(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/]{40,}={0,2}",
    "Gemini": r"AIza[\w-]{30,}|AQ\.[\w-]{30,}(?:\.[\w-]{8,})*",
    "Google OAuth": r"ya29\.(?:[a-z]\.)?[\w-]{30,}|GOCSPX-[\w-]{24,}",
    "GitHub": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,}",
    "GitHub App, stateless": r"ghs_[\w-]{8,}(?:\.[\w-]{8,}){2,}",
    "GitLab": rf"(?:gl(?:{_GITLAB_KINDS})-|GR1348941)[\w-]{{20,}}{_GITLAB_TAIL}",
    "Slack": r"x(?:ox[abeprs]|app)-[A-Za-z0-9-]{16,}",
    "Hugging Face, npm, Groq, Replicate": r"(?:hf|npm|gsk|r8)_[A-Za-z0-9]{30,}",
    "xAI, Perplexity": r"(?:xai|pplx)-[A-Za-z0-9]{40,}",
    "PyPI": r"pypi-AgE[\w-]{40,}",
    "SendGrid": r"SG\.[\w-]{20,}\.[\w-]{40,}",
    "JSON Web Token": r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
}

"""Load hopdiff into a mitmdump or mitmweb that is installed in the same environment.

mitmweb -s examples/mitm_addon.py --set hopdiff_config=config.example.toml
"""

from hopdiff.proxy.addon import Addon

addons = [Addon()]

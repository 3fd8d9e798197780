"""LiteLLM loads this, so that a cache hit stays inside it while another request comes out."""

import asyncio

from litellm.integrations.custom_logger import CustomLogger


class SlowCache(CustomLogger):
    async def async_pre_call_hook(self, user_api_key_dict, cache, data, call_type):
        if "cache" in data:
            await asyncio.sleep(0.3)
        return data


hook = SlowCache()

# Each api_base is one of hopdiff's far taps. They are not on loopback, so they need its token.
model_list:
  - model_name: gpt-4o
    litellm_params:
      model: openai/gpt-4o
      api_base: http://balancer:8788/v1
      api_key: os.environ/OPENAI_API_KEY
      extra_headers: { X-Hopdiff-Token: os.environ/HOPDIFF_TOKEN }

  - model_name: gpt-4o
    litellm_params:
      model: openrouter/openai/gpt-4o
      api_base: http://balancer:8789/v1
      api_key: os.environ/OPENROUTER_API_KEY
      extra_headers: { X-Hopdiff-Token: os.environ/HOPDIFF_TOKEN }

  - model_name: claude-sonnet-4-5
    litellm_params:
      model: anthropic/claude-sonnet-4-5
      api_base: http://balancer:8790
      api_key: os.environ/ANTHROPIC_API_KEY
      extra_headers: { X-Hopdiff-Token: os.environ/HOPDIFF_TOKEN }

router_settings:
  routing_strategy: simple-shuffle
  num_retries: 1
  disable_cooldowns: true   # hopdiff's refusals would count towards a healthy provider's failure rate
  fallbacks: [{ gpt-4o: [claude-sonnet-4-5] }, { claude-sonnet-4-5: [gpt-4o] }]

litellm_settings:
  use_chat_completions_url_for_anthropic_messages: true

general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
  # This passes on X-Hopdiff-Exchange. Without it, hopdiff pairs requests by their content.
  forward_client_headers_to_llm_api: true

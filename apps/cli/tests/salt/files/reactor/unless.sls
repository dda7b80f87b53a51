{% if data['id'] != 'web-1' %}
never:
  local.test.ping:
    - tgt: '*'
{% endif %}

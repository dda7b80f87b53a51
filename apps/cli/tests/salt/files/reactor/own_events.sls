{% if data['fun'] == 'runner.test.sleep' %}
again:
  runner.test.sleep:
    - s_time: 0
{% endif %}

rollout:
  test.configurable_test_state:
    - changes: false
    - result: {{ pillar["works"] }}

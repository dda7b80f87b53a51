orchestrate:
  runner.state.orchestrate:
    - args:
      - mods: rollout
      - pillar: {works: true}

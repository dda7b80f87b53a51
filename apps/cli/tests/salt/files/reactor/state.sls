roll out:
  local.state.apply:
    - tgt: G@role:web and not db*
    - tgt_type: compound
    - arg: [rollout]
    - kwarg:
        pillar: {works: {{ data['id'] == 'web-1' }}}

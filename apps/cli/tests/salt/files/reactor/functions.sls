{% set digest = salt['hashutil.sha256_digest'](data['id']) %}
digest:
  local.test.echo:
    - tgt: webs
    - tgt_type: nodegroup
    - arg: [{{ (digest[:8] ~ ' on ' ~ opts['interface']) | yaml_dquote }}]

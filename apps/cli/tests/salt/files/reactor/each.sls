{% for number in data['numbers'] %}
number {{ number }}:
  cmd.test.arg_clean:
    - tgt: db-1
    - arg: [{{ number }}]
    - metadata: {place: {{ loop.index }}}
{% endfor %}

{% macro checkout(ref, writes) %}
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: << ref >>
          fetch-depth: 0
          persist-credentials: << writes | lower >>
{%- if writes %}

          ssh-key: ${{ secrets.SELFRELEASE_DEPLOY_KEY }} # if a ruleset protects main; else the job's token
{%- endif %}
{% endmacro %}

{% macro install(action, sandbox) %}
{% if not action %}
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ vars.SELFRELEASE_REPOSITORY }}
          ref: ${{ vars.SELFRELEASE_REF }}
          path: .selfrelease-action
          persist-credentials: false
{% endif %}
      - uses: << action or "./.selfrelease-action" >><< "" if "@" in (action or "") else " # zizmor: ignore[self-repository] from the checkout above" >>
{%- if sandbox %}

      # Unless `dependencies` names your lock file, install your agent's packages here.
      - uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: .git/selfrelease/cache
          key: selfrelease-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: selfrelease-
{%- else %}

        with:
          sandbox: "false"
{%- endif %}
{% endmacro %}

{% macro passed(variables) %}
{% for name, source in variables.items() %}
          << name >>: ${{ << source >> }}<< "" if loop.last else "\n" >>
{%- endfor %}
{% endmacro %}

{% macro upload() %}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: results
          path: ${{ runner.temp }}/results
          overwrite: true
{%- endmacro %}

{% macro download() %}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: results
          path: ${{ runner.temp }}/results
{%- endmacro %}

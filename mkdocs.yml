site_name: MADE
site_description: Code medical-device adverse events, and measure whether a model knows when it is wrong
docs_dir: build/manual  # docs/site/build.py gathers the pages there

theme:
  font: false  # it would be fetched from another host
  icon:
    logo: lucide/clipboard-check
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - navigation.top
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: lucide/moon, name: Use dark colours}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: lucide/sun, name: Use light colours}
extra_css: [site/site.css]
extra:
  generator: false
  polyfills: [site/iframe-worker.js]

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # GitHub's anchors

plugins:
  - search:
      # A plus sign stays in its word, as in ECE+, and so do the hyphens of an option, as in --text-column.
      separator: '[\s,:;!?=\[\]\(\)\{\}"`/\|]+|\.(?!\d)|(?<=\w)(?<!--[\w\-]*)-'
  - offline  # so that the built site also works from a folder
  - mkdocstrings:
      handlers:
        python:
          options:
            preload_modules: [made_core]
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_signature_annotations: true
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            docstring_section_style: list
            line_length: 80
            docstring_options: {warn_missing_types: false, warn_missing_params: false}

nav:
  - Home: index.md
  - For analysts:
      - start_analyst.md
      - coding.md
      - reviewing.md
      - own_history.md
      - trends.md
      - evidence.md
      - review_rules.md
  - For researchers:
      - start_researcher.md
      - Measure:
          - loading.md
          - scoring.md
          - comparing.md
          - report_page.md
      - Train:
          - cpu_model.md
          - training.md
          - gpus.md
          - hardware.md
          - prompting.md
          - servers.md
          - distillation.md
          - grids.md
      - Improve a run:
          - signals.md
          - calibration.md
          - decisions.md
          - ensembles.md
          - using_runs.md
      - Do research:
          - models.md
          - own_methods.md
          - research.md
  - For maintainers:
      - start_maintainer.md
      - building.md
      - maintaining.md
      - leaderboard.md
      - leaderboard_entries.md
  - Reference:
      - commands.md
      - scripts.md
      - api.md
      - metrics.md
      - The card of made_metric: made_metric.md
      - The card of made_uq: made_uq_metric.md
      - inputs.md
      - coded_sheets.md
      - formats.md
      - limits.md
      - glossary.md
  - About:
      - results.md
      - paper.md
      - cpu_model_method.md
      - development.md
      - changelog.md

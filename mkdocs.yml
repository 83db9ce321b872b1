site_name: pyjags-lite
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
exclude_docs: |
  /run_examples.py
  __pycache__/
hooks: [docs/run_examples.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_if_no_docstring: true
            separate_signature: true
            members_order: source
            filters: ["!^_"]
            merge_init_into_class: true
            heading_level: 3
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }
validation:
  omitted_files: warn
  anchors: warn
extra:
  # These pages show what their examples print and draw.
  show_output: [occupancy.md, checking.md, network.md, tutorial.md, gallery.md, extending.md]
nav:
  - Start:
      - index.md
      - tutorial.md
      - occupancy.md
      - gallery.md
      - r.md
      - from-r.md
  - Use:
      - python.md
      - command-line.md
      - data.md
      - results.md
      - checking.md
      - network.md
      - convergence.md
      - long-runs.md
      - errors.md
      - teaching.md
  - Reference:
      - reference.md
      - dialects.md
      - equations.md
      - fields.md
      - matrices.md
      - api.md
      - limits.md
  - Inside:
      - samplers.md
      - hidden-states.md
      - counts.md
      - performance.md
      - evidence.md
      - architecture.md
      - extending.md

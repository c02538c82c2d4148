site_name: glmstats
site_description: Inference with generalized linear models in Python.
# MkDocs refuses this file's own folder here, so the hook sets it.
docs_dir: theme
site_dir: ../site
hooks: [theme/hooks.py]
watch: [../glmstats]
exclude_docs: |
  mkdocs.yml
  theme/*.py
  __pycache__/

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
extra_css: [theme/extra.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [..]
          options:
            extensions: [theme/listed_members.py]
            docstring_style: numpy
            docstring_section_style: list
            # Types are in the signatures, and options that arrive by ** are documented by name.
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            filters: ["!^_", "^__call__$"]
            members_order: source
            merge_init_into_class: true
            group_by_category: false
            show_bases: false
            show_labels: false
            show_attribute_values: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - getting-started.md
  - Models:
      - families.md
      - formulas.md
      - data.md
      - penalties.md
      - warnings.md
  - Inference:
      - testing.md
      - effects.md
      - diagnostics.md
      - plots.md
      - tables.md
  - In practice:
      - moving.md
      - sklearn.md
      - large-data.md
      - saving.md
      - analyses/clinic-visits.md
      - analyses/insurance-tariff.md
      - analyses/medical-costs.md
      - analyses/risk-study.md
      - analyses/survey-ratings.md
      - analyses/vote-choice.md
  - Background:
      - mathematics.md
      - extending.md
      - validation.md
      - performance.md
      - architecture.md
      - changelog.md
  - API reference:
      - reference/models.md
      - reference/results.md
      - reference/returned.md
      - reference/functions.md
      - reference/families.md
      - reference/links.md
      - reference/sklearn.md
      - reference/datasets.md
      - reference/errors.md

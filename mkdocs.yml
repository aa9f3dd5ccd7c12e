# `make docs` builds the manual. It loads nothing from elsewhere, and opens from the disk.
site_name: Boxwright
site_dir: build/manual
use_directory_urls: false
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  icon:
    logo: material/scan-helper
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

hooks:
  - scripts/reference_pages.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false
            docstring_options:
              warn_missing_types: false
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - index.md
      - Tutorial: tutorial.md
      - demo.md
  - Prepare the clips:
      - datasets.md
      - report.md
      - images.md
  - Run a model:
      - models.md
      - maps.md
      - oriented-boxes.md
      - tracking.md
      - scale.md
  - Make a recipe:
      - thresholds.md
      - assurance.md
      - comparing.md
      - image-limits.md
      - fixture.md
      - checks.md
      - assemblies.md
      - calibration.md
      - qualify.md
      - job-file.md
  - Run the line:
      - line.md
      - station.md
      - cameras.md
      - station-page.md
      - station-http.md
      - plc.md
      - mqtt.md
  - Learn from the records:
      - looking-back.md
      - review.md
      - shadow.md
      - audit.md
  - Work with detections:
      - detections.md
      - masks.md
      - fusion.md
      - supervision.md
  - Look up:
      - reference.md
      - recipe.md
      - records.md
      - formats.md
  - About:
      - tested.md
      - performance.md
      - architecture.md
      - changelog.md

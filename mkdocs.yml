site_name: jax-splat
site_description: A fast differentiable Gaussian splatting rasterizer for JAX
site_dir: build/site
use_directory_urls: false  # so that the site also opens from disk
exclude_docs: "*.py"
hooks: [docs/outside_pages.py]
watch: [README.md, CHANGELOG.md, examples, jax_splat]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/signatures.py]
            # One entry may describe several parameters, as in "near, far".
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            docstring_section_style: list
            filters: ["!^_", "^__getitem__$"]
            heading_level: 3
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - install.md
      - tutorial.md
      - concepts.md
      - migrating.md
  - Jobs:
      - poses.md
      - tracking.md
      - parts.md
      - meshes.md
  - Rendering:
      - batching.md
      - lenses.md
      - additive.md
      - memory.md
      - scaling.md
      - export.md
  - Training:
      - training.md
      - surfaces.md
      - models.md
      - viewer.md
  - Reference:
      - api.md
      - command-line.md
      - conventions.md
      - files.md
      - captures.md
      - performance.md
      - architecture.md
      - changelog.md

# Read by Zensical. `make docs` copies this file and the pages to build/, and builds the site there.
site_name: pacexp
docs_dir: pages
site_dir: site
use_directory_urls: false
theme:
  font: false
  features: [navigation.sections, content.code.copy]
extra_css: [site.css]
validation:
  invalid_links: true
  invalid_link_anchors: true
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 2
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [griffe_sphinx, "docs.build_site:PlainDocstrings"]
            docstring_style: null
            filters: public
            heading_level: 1
            show_root_heading: true
            show_if_no_docstring: true
            show_source: false
            separate_signature: true
            merge_init_into_class: true
nav:
  - README.md
  - Guides:
      - docs/guides/teach.md
      - docs/guides/paper.md
      - docs/guides/own-parts.md
      - docs/guides/certify.md
  - Look-up:
      - docs/gallery.md
      - docs/bounds.md
      - docs/audit.md
      - docs/catalogue.md
      - docs/extending.md
      - docs/certificates.md
      - docs/networks.md
      - docs/data.md
      - docs/configuration.md
      - docs/results.md
      - docs/tensorboard.md
      - docs/speed.md
      - docs/clusters.md
      - docs/architecture.md
      - CHANGELOG.md
  - API reference:
      - pacexp: api/pacexp.md
      - pacexp.bounds: api/pacexp.bounds.md
      - pacexp.classes: api/pacexp.classes.md
      - pacexp.cli: api/pacexp.cli.md
      - pacexp.data: api/pacexp.data.md
      - pacexp.distributions: api/pacexp.distributions.md
      - pacexp.facts: api/pacexp.facts.md
      - pacexp.learners: api/pacexp.learners.md
      - pacexp.losses: api/pacexp.losses.md
      - pacexp.measures: api/pacexp.measures.md
      - pacexp.models: api/pacexp.models.md
      - pacexp.sklearn: api/pacexp.sklearn.md
      - pacexp.tasks: api/pacexp.tasks.md
      - pacexp.testing: api/pacexp.testing.md

site_name: agentkit_client
site_description: An async Python SDK for durable AI agents
use_directory_urls: false  # so that the links in site/ work without a web server

theme:
  name: material
  font: false  # the default fonts come from another host
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

nav:
  - Starting: [index.md, migrating.md]
  - Defining:
      - agents.md
      - models.md
      - tools.md
      - durable-tools.md
      - services.md
      - teams.md
      - guardrails.md
      - frameworks.md
  - Running: [runs.md, pauses.md, conversations.md, front-ends.md, blocking.md]
  - Shipping: [testing.md, stores.md, deployment.md, operations.md, on-server.md]
  - AgentKit: [agentkit-client.md, agentkit-host.md]
  - Reference:
      - API:
          - api/index.md
          - api/models.md
          - api/ui.md
          - api/frameworks.md
          - api/agentkit.md
          - api/testing.md
          - api/wire.md
      - cli.md
      - connecting.md
      - errors.md
      - limits.md
      - performance.md
  - Internals: [architecture.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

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
            filters: ["!^_"]
            inherited_members: true
            members_order: [__all__, source]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

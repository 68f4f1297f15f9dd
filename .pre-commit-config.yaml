# Turn these on with `.venv/bin/pre-commit install`. They use the tools that `make test` installs.
repos:
  - repo: local
    hooks:
      - id: export
        name: format, clean and export the notebooks
        entry: make export
        language: system
        pass_filenames: false
        files: ^(nbs|pluralign|tests)/
      - id: ruff
        name: ruff
        entry: .venv/bin/ruff check --force-exclude
        language: system
        types_or: [python, jupyter]

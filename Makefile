PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint temporal kafka stack tools

# The tests start many processes, and each would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

setup: .venv/.compiled

.venv/.installed: pyproject.toml constraints.txt
	@echo "Building .venv. The first time takes a few minutes, because torch is large."
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

.venv/.compiled: .venv/.installed
	@echo "Compiling the kernels."
	@$(BIN)/python -c 'from detectors import *; n = range(2000); Pipeline().process(EdgeBatch.of([*map(str, n)], n, n))'
	@touch $@

demo: setup
	@$(BIN)/oddedge demo

# More workers than cores, because the tests on Kafka mostly wait.
test: setup
	$(BIN)/pytest --numprocesses 5 --dist worksteal $(PYTEST_ARGS)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

temporal: setup
	tests/support/temporal/install $(BIN)/python

# The same, where only its own tests find it.
.cache/temporal: .venv/.installed
	rm -rf $@
	tests/support/temporal/install $(BIN)/python --no-deps --target $@

kafka:
	@$(PYTHON) -m tests.support.broker

stack: deploy/compose/.env
	@echo "Console:  http://127.0.0.1:9464/  (its token is in $<)"
	@echo "Grafana:  http://127.0.0.1:3000/"
	docker compose --file deploy/compose/compose.yaml up --build

deploy/compose/.env:
	@umask 077; token=$$($(PYTHON) -c 'import secrets; print(secrets.token_hex(24))') && \
		echo "ODDEDGE_TOKEN=$$token" >$@

tools: .cache/tools/bin/helm

.cache/tools/bin/helm:
	micromamba create --quiet --yes --prefix $(CURDIR)/.cache/tools \
		--override-channels --channel conda-forge kubernetes-helm docker-compose

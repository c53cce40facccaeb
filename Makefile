PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint bench faults gpu-check sandbox lock sbom

demo: .venv/has-base
	$(BIN)/jawnode demo

test: .venv/has-test
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

lint: .venv/has-ci
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-test
	$(BIN)/python -m benchmarks $(ROWS)
ifndef ROWS
	$(BIN)/python -m benchmarks.audit_trail $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/jawnode-bench/audit
	set -e; for part in priorities review drafts printouts exports cephalogram_survey cephalogram_analysis sign_on pages; do \
		$(BIN)/python -m benchmarks.$$part; done
endif

faults: .venv/has-test
	$(BIN)/python -m benchmarks.faults
	$(BIN)/python -m benchmarks.soak

# It installs nothing: a GPU's host may have no network.
gpu-check:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks.gpu

sandbox: .venv/has-base
	$(BIN)/python -m deploy.sandbox sandbox-data

lock: .venv/has-supply
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --group build \
		--custom-compile-command "make lock" $(addprefix --upgrade-package=,$(UPGRADE)) --output-file requirements.lock pyproject.toml

sbom: .venv/has-supply
	PYTHON=$(PYTHON) deploy/sbom

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | .venv/bin/python
	$(BIN)/python -m pip install --disable-pip-version-check $(PIP_FLAGS) --editable ".$(if $(filter base,$*),,[$*])"
	touch $@ $(if $(filter ci,$*),.venv/has-test)

# `make demo` and `make test` set up everything that they need, in $(VENV).
# For another Python, give both: make test PYTHON=python3.14t VENV=.venv-3.14t
PYTHON ?= python3
VENV ?= .venv
RUN := $(VENV)/bin/python

.PHONY: demo test conformance lint bench build clean
.PRECIOUS: $(VENV)/has-%

demo: $(VENV)/has-demo build
	$(RUN) docs/demo.py

test: $(VENV)/has-test build
	$(RUN) -m pytest $(ARGS)

conformance: $(VENV)/has-test $(VENV)/has-conformance build
	$(RUN) -m tests.conformance $(ARGS)

lint: $(VENV)/has-lint
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy

bench: $(VENV)/has-bench build
	$(RUN) -m benchmarks $(ARGS)

build: $(VENV)/has-build
	$(RUN) setup.py --quiet build_ext --inplace

clean:
	rm -rf build dist
	find wsloop -name '*.so' -delete

# The checkout is put on the path rather than installed, so that rebuilds are incremental.
$(RUN):
	$(PYTHON) -m venv $(VENV)
	pwd > "$$($(RUN) -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/wsloop.pth"

# Installs one of pyproject.toml's extras, or the build's requirements.
$(VENV)/has-%: pyproject.toml | $(RUN)
	$(RUN) -c 'import tomllib; file = tomllib.load(open("pyproject.toml", "rb")); \
	    lists = {"build": file["build-system"]["requires"], **file["project"]["optional-dependencies"]}; \
	    print(*lists["$*"], sep="\n")' > $@.txt
	$(RUN) -m pip install --quiet --disable-pip-version-check --no-compile -r $@.txt
	mv $@.txt $@

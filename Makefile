# Each target creates the environment that it needs, in a .venv-* directory.
PYTHON ?= python3
# The benchmarks' peers have no build for this project's Python yet.
PEER_BASE_PYTHON ?= python3.14
PORT ?= 8000
DIST ?= dist
BIN = .venv-test/bin
PYTEST = $(BIN)/pytest -n 2 --dist loadfile
NODE_BIN = node_modules/.bin
NODE_MODULES = node_modules/.package-lock.json
SCRIPTS = $(shell find app/console -name '*.js') $(wildcard tests/e2e/*/*.mjs)

.PHONY: demo storefront packages compile kernels test test-all lint lint-js client-types faults \
	bench pins clean

# Without Node.js the demo runs with no storefront, and says so.
demo: .venv-demo/ready
	-$(MAKE) --no-print-directory storefront
	.venv-demo/bin/cimf demo --port $(PORT)

storefront: $(NODE_MODULES)
	$(NODE_BIN)/tsc --project clients/javascript --outDir app/demo/storefront/cimf-client

packages: $(NODE_MODULES)
	mkdir -p $(DIST)
	npm pack --loglevel=error --pack-destination $(DIST) ./clients/javascript
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir $(DIST) ./clients/python

# Compile once, or each test process would compile the same kernels.
compile: .venv-test/ready
	$(BIN)/python -m app.model.compiling

test: compile
	$(PYTEST) tests/unit tests/integration -m 'not slow' $(ARGS)

test-all: compile storefront
	$(PYTEST) --cov $(ARGS)

lint: .venv-test/ready lint-js
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m clients.generate_types --check

lint-js: storefront
	$(NODE_BIN)/biome check --error-on-warnings $(ARGS) *.json clients app/demo/storefront $(SCRIPTS)
	$(NODE_BIN)/tsc

client-types: .venv-test/ready $(NODE_MODULES)
	$(BIN)/python -m clients.generate_types

faults: compile
	$(BIN)/pytest tests/faults --long -s $(ARGS)

bench: .venv-test/ready .venv-peers/ready
	$(BIN)/python -m benchmarks $(ARGS)

kernels: .venv-test/ready
	$(BIN)/python -m tests.e2e.kernels.record_signatures

pins: .venv-test/ready
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --extra dask --extra dev --universal --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt

clean:
	rm -rf .venv-demo .venv-test .venv-peers node_modules dist

$(NODE_MODULES): package-lock.json
	npm ci --loglevel=error

.venv-peers/ready: benchmarks/peers/requirements.txt
	$(PEER_BASE_PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

.venv-test/ready: EXTRAS = [dask,dev]
.venv-%/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint constraints.txt --editable '.$(EXTRAS)'
	touch $@

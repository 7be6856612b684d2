# Each target sets up the virtual environment that it needs. Pass options as ARGS="...".
PYTHON ?= python3
UV := .venv/bin/uv
WITH_MODEL := .venv-model/bin/python -m examples.model.local
# More processes than cores, since many tests wait for a lease or a timer.
PYTEST = -m pytest --numprocesses $(1) --dist loadgroup

# The tests start many processes, each of which would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-live demo-model test test-floors test-live test-model check docs bench bench-live load soak
.PHONY: test-postgres test-sqlite test-own-servers test-cluster soak-live soak-file
.PRECIOUS: .venv-%/ready

demo: .venv-demo/ready
	.venv-demo/bin/python examples/demo.py

demo-live: .venv-demo/ready
	.venv-demo/bin/python examples/demo.py --live

demo-model: .venv-model/ready
	$(WITH_MODEL) .venv-model/bin/python -m examples.model.chat $(ARGS)

test: .venv-test/ready
	.venv-test/bin/python $(call PYTEST,6) $(ARGS)

test-floors: .venv-floors/ready
	.venv-floors/bin/python $(call PYTEST,6) $(ARGS)

# Every live test runs on PostgreSQL. These run on Conductor's SQLite too, with those that edit it.
ON_SQLITE = tests/stores tests/client/test_routes.py $(shell grep -rl --include='test_*.py' support.database tests)
SHARED := .venv-live/bin/python -m tests.support.shared_server
CLIENTS := tests/ui/live/clients
JOINING := $(call PYTEST,3) -m "live and not own_server"

test-live: test-postgres
ifndef ARGS
test-live: test-sqlite test-own-servers
endif

test-postgres: .venv-live/ready .venv-veadk/ready $(CLIENTS)/node_modules
	$(SHARED) --postgres $(JOINING) $(ARGS)

test-sqlite: .venv-live/ready
	$(SHARED) $(JOINING) $(or $(ARGS),$(sort $(ON_SQLITE)))

test-own-servers: .venv-live/ready
	.venv-live/bin/python -m pytest -m own_server $(ARGS)

test-model: .venv-model/ready .venv-test/ready
	$(WITH_MODEL) .venv-test/bin/python -m pytest tests/model/cases.py $(ARGS)

# The live tests again, through a proxy in front of two nodes.
test-cluster: .venv-live/ready .venv-veadk/ready $(CLIENTS)/node_modules
	.venv-live/bin/python -m tests.support.cluster $(JOINING) $(ARGS)

check: .venv-check/ready
	.venv-check/bin/ruff check .
	.venv-check/bin/ruff format --check .
	.venv-check/bin/mypy
	.venv-check/bin/lint-imports

docs: .venv-check/ready
	NO_MKDOCS_2_WARNING=1 .venv-check/bin/mkdocs build --strict --quiet

bench: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks.rivals $(ARGS)
	.venv-bench/bin/python -m benchmarks.models

bench-live: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks.rivals --live $(ARGS)

load: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks.load $(ARGS)

soak: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks.load --runs 100000 --concurrency 500 --429 0.01 \
		--502 0.01 --503 0.01 --reset 0.01 --lost 0.01 --cut 0.01 --slow 0.01 $(ARGS)

soak-live: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks.kills --live --runs 2000 --worker-life 30 $(ARGS)

soak-file: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks.kills --concurrency 50 $(ARGS)

$(CLIENTS)/node_modules: $(CLIENTS)/package.json
	cd $(CLIENTS) && npm install --silent --no-package-lock --ignore-scripts --no-audit --no-fund
	touch $@

$(UV):
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --disable-pip-version-check uv

# One environment for each dependency group in pyproject.toml.
.venv-%/ready: pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python .venv/bin/python .venv-$*
	$(UV) pip install --quiet --python .venv-$* --editable . --group $*
	touch $@

# The test group, with the oldest release that pyproject.toml allows of what the quick suite uses.
.venv-floors/ready: pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python .venv/bin/python .venv-floors
	$(UV) pip compile --quiet --python .venv-floors --resolution lowest-direct --no-deps \
		--extra cli --extra pytest --extra skills --extra tracing pyproject.toml > .venv-floors/pins.txt
	$(UV) pip install --quiet --python .venv-floors --editable . --group test -r .venv-floors/pins.txt
	touch $@

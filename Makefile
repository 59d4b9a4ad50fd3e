# Every target sets up what it needs. `make help` lists them.

CACHE   := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/salt-formula-kubernetes
BIN     := $(CACHE)/venv-3008/bin
PYTHON  := $(BIN)/python
MASTERS ?= 1
WORKERS ?= 2
RUNS    ?= 5
TREE    ?= metadata
KITCHEN ?= bundle exec kitchen

SHELL       := bash
.SHELLFLAGS := -o pipefail -c

# An environment is current when it holds the stamp of its pinned requirements.
stamp     = $(CACHE)/venv-$(1)/.stamp-$(firstword $(shell sha256sum requirements/salt-$(1).txt))
SALT_3006 := $(call stamp,3006)
SALT_3008 := $(call stamp,3008)

# What the user typed, as one shell word. Exporting a variable would expand the `$` in it.
typed = '$(subst ','\'',$(value $(1)))'
unexport CMD ARGS
MAKEOVERRIDES =

.PHONY: help setup cluster run down plan migrate mirror model-check test test-slow test-soak bench kitchen lint format pins install deb

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-12s %s\n", $$1, $$2}' Makefile

setup: $(SALT_3006) $(SALT_3008) ## only build the Python environments

$(SALT_3006):
	@tools/setup-venv "$(CACHE)" 3006 "$@"

$(SALT_3008):
	@tools/setup-venv "$(CACHE)" 3008 "$@"

cluster: setup ## boot the lab and build a cluster in it [MASTERS=1 WORKERS=2 VERSION=]
	@$(PYTHON) -m lab up --masters $(MASTERS) --workers $(WORKERS) $(if $(VERSION),--version $(VERSION))

run: $(SALT_3008) ## run a command in a lab node: NODE=ctl01 CMD='kubectl get nodes'
	$(if $(and $(NODE),$(value CMD)),,$(error usage: make run NODE=ctl01 CMD='kubectl get nodes'))
	@$(PYTHON) -m lab run $(call typed,NODE) $(call typed,CMD)

down: $(SALT_3008) ## remove the lab
	@$(PYTHON) -m lab down

# The pillar that plan and migrate work on. TREE and VERSION count only on the command line.
option  = $(if $(and $(value $(1)),$(filter command,$(origin $(1)))),$(2) $(call typed,$(1)))
PLANNED = $(if $(PILLAR),$(call typed,PILLAR)) $(call option,TREE,--tree) $(call option,VERSION,--version) \
	$(if $(MODEL),--model $(call typed,MODEL)) $(if $(NODE),--node $(call typed,NODE)) \
	$(if $(GRAINS),--grains $(call typed,GRAINS))

plan: $(SALT_3008) ## check a pillar, and show what it produces: PILLAR=file|folder [GRAINS=], or [TREE= MODEL=]; NODE= [VERSION=]
	@$(PYTHON) -m tools.plan $(PLANNED)

migrate: $(SALT_3008) ## print the overrides that move such a pillar to VERSION=
	@$(PYTHON) -m tools.plan --migrate $(PLANNED)

MIRRORED = $(call option,PILLAR,--pillar) $(call option,DEST,--dest) $(call option,NODE,--node) \
	$(call option,GRAINS,--grains) $(call option,TREE,--tree) $(call option,MODEL,--model) \
	$(call option,STATES,--states) $(call option,ARCH,--arch) $(call option,FROM,--start) $(call option,VIA,--via) \
	$(call option,IMAGES,--images) $(call option,SOURCE,--source) \
	$(call option,SOURCE_REGISTRY,--source-registry) $(call option,PUSH,--push)

mirror: $(SALT_3008) ## collect what an offline site needs: PILLAR= DEST= [NODE= ARCH= FROM= PUSH=]
	@$(PYTHON) -m tools.mirror $(MIRRORED)

model-check: $(SALT_3008) ## check every node of a reclass tree [TREE=metadata]
	@$(PYTHON) -m tools.model_check $(call typed,TREE)

test: setup ## every test but the slow ones [ARGS= for pytest]
	@tools/run-tests $(PYTHON) 'not slow' $(value ARGS)

test-slow: setup ## the slow scenarios [ARGS=]
	@tools/run-tests $(PYTHON) 'slow and not soak' $(value ARGS)

FILES ?= $(shell grep -l mark.soak tests/api/*.py tests/live/*.py)

test-soak: setup ## the scenarios that are too long for CI, without the files that have passed [FILES= ARGS=]
	@tools/run-soak $(PYTHON) "$(CACHE)/soak" '$(FILES)' $(value ARGS)

bench: setup ## measure against kubeadm and an empty run [RUNS=5 ROWS='bring-up other worker control master masters upgrade model planning scale']
	@$(PYTHON) -m tools.bench --runs $(RUNS) $(ROWS)

kitchen: setup ## run Test Kitchen, each instance in a throwaway root [SUITE=regexp]
	@instances=$$($(KITCHEN) list --bare $(call typed,SUITE)) && for instance in $$instances; do \
		SALT_ENVIRONMENTS="$(CACHE)" tools/throwaway-root --share "$(CACHE)" \
			$(KITCHEN) test "^$$instance\$$" || exit; \
	done

lint: $(SALT_3008) ## ruff, import-linter, mypy and salt-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONPATH=kubernetes/_lib $(BIN)/lint-imports --no-cache
	$(PYTHON) tools/generate.py --check
	$(BIN)/mypy _modules kubernetes/_lib lab tools
	@# Salt loads each folder by itself, so a file name may repeat between them.
	$(foreach folder,$(wildcard _states _grains _runners),$(BIN)/mypy $(folder) &&) true
	find kubernetes tests/pillar -name '*.sls' -print0 | xargs -0r $(BIN)/salt-lint

format: $(SALT_3008) ## format the code; update the pillar reference, the schema and the digests
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(PYTHON) tools/generate.py

# timelib is optional to Salt, and alone would need a C compiler.
pins: $(SALT_3008) ## resolve requirements/*.in into the pinned *.txt
	for input in requirements/*.in; do \
		$(CACHE)/bootstrap/bin/uv pip compile --quiet --python-version 3.11 --no-header --no-annotate \
			--no-emit-package timelib $$input -o $${input%.in}.txt || exit; \
	done

FORMULAS        = $(DESTDIR)/usr/share/salt-formulas
TOOL            = $(DESTDIR)/usr/share/salt-formula-kubernetes
PACKAGE_VERSION = $(shell sed -n 's/^version: //p' metadata.yml)
BUILD          ?= build

# $(call copy,from,to,names): the same modes under any umask, and no byte code.
copy = install -d "$(2)" && tar -C $(1) -c --exclude=__pycache__ --mode=u=rwX,go=rX $(3) \
	| tar -C "$(2)" -xp --no-same-owner

install: ## install in the layout of an MCP salt master [DESTDIR=]
	$(call copy,.,$(FORMULAS)/env,kubernetes _modules _states _grains _runners)
	$(call copy,metadata/service,$(FORMULAS)/reclass/service/kubernetes,.)
	install -D -m 644 -t "$(TOOL)/tools" tools/__init__.py tools/model_*.py
	ln -sfn ../salt-formulas/env/kubernetes "$(TOOL)/kubernetes"
	install -d "$(TOOL)/metadata"
	ln -sfn ../../salt-formulas/reclass/service/kubernetes "$(TOOL)/metadata/service"
	install -D -t "$(DESTDIR)/usr/bin" packaging/kubernetes-model-check
	install -D -m 644 LICENSE "$(DESTDIR)/usr/share/doc/salt-formula-kubernetes/copyright"

deb: ## build the Debian package [BUILD=build]
	rm -rf "$(BUILD)/deb"
	install -d "$(BUILD)/deb" "$(BUILD)/deb/DEBIAN"
	$(MAKE) install DESTDIR="$(BUILD)/deb"
	sed 's/@VERSION@/$(PACKAGE_VERSION)/' packaging/control >"$(BUILD)/deb/DEBIAN/control"
	@# xz: the dpkg of an MCP-era master cannot read zstd.
	dpkg-deb --root-owner-group -Zxz --build "$(BUILD)/deb" "$(BUILD)"

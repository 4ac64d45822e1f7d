# Experiments and checks, for GNU Make 3.81 or later. Every target sets up .venv itself. See docs/experiments.md.
#
#   make demo                        a small run that needs no download
#   make experiment DATA=photos/     `mklseg experiment` over SPLITS splits; its tasks run side by side under -j
#   make caltech101 [DATA=...]       the same; without DATA it downloads Caltech-101
#   make slurm DATA=photos/          the same as job arrays; settings in configs/site.mk
#   make lecture-table DATA=...      every descriptor alone, and every way of combining them
#   make regions-table DATA=...      bags of regions, cue by cue
#   make classifiers DATA=...        eight classifiers on 21×12 thumbnails
#   make ratings DATA=... TRAIN_LIST=... TEST_LIST=... TARGET=column     regression on rated images
#   make test, make test-oldest, make lint, make loops, make manual, make bench, make reproduce DATA=...

PYTHON ?= python3
VENV ?= .venv
CALTECH := data/caltech101/images
DATA ?= data/caltech101/images
CONFIG ?= default
METHODS ?= lecture
SPLITS ?= 20
TRAIN ?= 15
TEST ?= 15
SEED ?= 0
OUT ?= runs/experiment
SITE ?= configs/site.mk
ifneq ($(filter slurm,$(MAKECMDGOALS)),)
include $(SITE)
endif
SHARDS ?= 1

# Users' paths reach the shell as environment variables, so that no character in them is special.
override DATA := $(value DATA)
export DATA LABELS MASKS CLASSES ONLY CONFIG OPTIONS SHARDS TRAIN_LIST TEST_LIST TARGET BOXES LANDMARKS
MAKEFLAGS += --no-builtin-rules --no-print-directory
BIN := $(VENV)/bin
READY := $(VENV)/.ready
MKLSEG := $(BIN)/mklseg

# $(call given,VARIABLE,OPTION) passes a variable on if it is set. $(call unless,VARIABLE,VALUE) is a target's default.
given = $${$1:+$2 "$$$1"}
unless = $(if $(filter file,$(origin $1)),$2,$($1))
threads = $(if $(THREADS),--threads $(THREADS))
folder = $(call unless,OUT,runs/$@)
images := $(filter $(CALTECH),$(DATA))
experiment = $(MKLSEG) experiment "$$DATA" $(call given,LABELS,--labels) $(call given,MASKS,--masks) \
  $(call given,CLASSES,--classes) $(call given,ONLY,--only) $(call given,OPTIONS,--options) -c "$$CONFIG" \
  $(if $(FOLDS),--folds $(FOLDS),--train $(TRAIN) --test $(TEST) --repeats $(SPLITS)) --seed $(SEED) \
  $(addprefix --methods ,$(METHODS)) $(if $(FIT_ON),--fit-vocabularies) --shards $(SHARDS) $(threads) -o $(OUT)
# These targets name their own outputs, so they take only a folder that is empty, or that they took before.
claim = mark=$(folder)/.made-by-$@; test -e $$mark -o -z "$$(ls -A $(folder) 2> /dev/null)" || \
  { echo '$(folder): holds files that `make $@` did not write; choose another OUT' >&2; exit 2; }; \
  mkdir -p $(folder) && touch $$mark
show = $(MKLSEG) report $1 --format markdown && $(MKLSEG) report $1 -o $(folder)/report.html

.PHONY: help demo experiment prepare task slurm caltech101 lecture-table regions-table classifiers ratings
.PHONY: vocabularies manual loops test test-oldest lint bench reproduce
help:
	@sed -n '/^$$/q; s/^# \{0,1\}//p' Makefile

$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(PIP_OPTIONS) --editable '.[dev]'
	touch $@

$(CALTECH): | $(READY)
	$(BIN)/python -m mklseg.recipes.download $@ $(DOWNLOAD)

demo: $(READY)
	$(BIN)/python -m mklseg.recipes.demo runs/demo
	$(MKLSEG) experiment runs/demo/images -c default -o runs/demo

# `prepare` prints a line for each step, with its missing tasks. Any scheduler can run them as `make task`.
prepare: $(READY) | $(images)
	@$(experiment) --step prepare

task: task/$(STEP)/$(or $(TASK),1)

task/%:
	@$(experiment) --step $*

experiment: $(READY) | $(images)
	@steps=$$($(experiment) --step prepare) && echo "$$steps" | sed '/^$$/d; s|[^ ][^ ]*|task/&|g' | \
	  while read -r tasks; do $(MAKE) $$tasks < /dev/null || exit; done
	@$(experiment)

slurm: $(READY) | $(images)
	@$(BIN)/python -m mklseg.recipes.slurm $(OUT)/slurm --sbatch='$(SBATCH_OPTIONS)' $(if $(WAIT),--wait)

caltech101:
	@$(MAKE) experiment OUT=$(folder)

CHANNELS ?= gb gb-dist self-similarity gist app-grey app-colour shape180 shape360
lecture-table:
	@$(MAKE) experiment OUT=$(call unless,OUT,runs/lecture) CONFIG='$(call unless,CONFIG,lecture)' \
	  METHODS='$(foreach c,$(CHANNELS),single-1nn@$c single-1v1@$c single@$c) combinations'

regions-table: $(READY) | $(images)
	@$(claim)
	@$(MAKE) task/all-kernels OUT=$(folder) CONFIG=regions FOLDS=2
	@$(MAKE) $(folder)/regions.json OUT=$(folder)
	@$(call show,$(folder)/regions.json)

$(OUT)/regions.json: $(OUT)/features.npz $(OUT)/kernels.npz $(OUT)/splits/all.tsv
	$(BIN)/python -m mklseg.recipes.regions $(wordlist 1,2,$^) --labels $(word 3,$^) --seed $(SEED) $(threads) -o $@

classifiers: $(READY) | $(images)
	@$(claim)
	@$(BIN)/python -m mklseg.recipes.classifiers "$$DATA" $(call given,LABELS,--labels) --json -o $(folder)/$@.json
	@$(call show,$(folder)/$@.json)

# BOXES crop the images; LANDMARKS is a table of coordinates by id.
rated = $(folder)/kernels.npz $(if $(LANDMARKS),$(folder)/landmarks.npz)
ratings: $(READY)
	@test -n "$$TRAIN_LIST" -a -n "$$TEST_LIST" || { echo 'give TRAIN_LIST=... and TEST_LIST=...' >&2; exit 2; }
	@$(claim)
	$(MKLSEG) features "$$DATA" -c '$(call unless,CONFIG,ratings)' $(call given,BOXES,--crop) $(threads) \
	  $(addprefix --reuse ,$(wildcard $(folder)/features.npz)) -o $(folder)/features.npz
	$(MKLSEG) kernels $(folder)/features.npz $(threads) -o $(folder)/kernels.npz
	$(if $(LANDMARKS),$(MKLSEG) features "$$LANDMARKS" -o $(folder)/landmarks.npz)
	set -e; for target in $${TARGET:-value}; do out="$(folder)/$$target"; \
	  $(MKLSEG) train-mkl $(rated) --labels "$$TRAIN_LIST" --task regress --target "$$target" $(OPTIONS) $(threads) \
	    -o "$$out.npz"; \
	  $(MKLSEG) classify $(rated) --model "$$out.npz" --only "$$TEST_LIST" -o "$$out.tsv"; \
	  $(MKLSEG) evaluate values "$$out.tsv" --truth "$$TEST_LIST" --target "$$target"; \
	  $(MKLSEG) evaluate values "$$out.tsv" --truth "$$TEST_LIST" --target "$$target" --json -o "$$out.json"; \
	  $(MKLSEG) inspect "$$out.npz" --json -o "$$out.weights"; \
	done
	$(MKLSEG) report $(folder) -o $(folder)/report.html

vocabularies: $(READY)
	$(BIN)/python -m mklseg.recipes.vocabularies

# Rewrites the manual's printed outputs and its pictures. It needs Chromium.
manual: $(READY)
	$(BIN)/python -m mklseg.recipes.manual

# Lists the loops that the tests reach, for `mklseg compile`.
loops: $(READY)
	rm -rf build/loops
	NUMBA_CACHE_DIR="$$PWD/build/loops" $(MAKE) test TESTS='--deselect tests/jobs/test_compile.py'
	$(BIN)/python -m mklseg.recipes.loops build/loops

test: $(READY)
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(TESTS)

# The same with each dependency at its lower bound, in an environment of its own. Those releases need Python 3.11.
test-oldest:
	mkdir -p build
	sed -n 's/^  "\(.*\)>=\(.*\)",$$/\1==\2/p' pyproject.toml > build/oldest.txt
	$(MAKE) test VENV=build/oldest PIP_OPTIONS='--constraint build/oldest.txt'

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Here DATA is the folder of all data sets. `make reproduce-NAME` makes one part's figures again.
benchmarks = $(BIN)/python -m pip install --quiet --editable '.[bench,pretrained]' && $(BIN)/python -m benchmarks
bench: $(READY)
	$(benchmarks) $(BENCH)

reproduce: $(READY)
	$(benchmarks) --data "$$DATA" $(BENCH) --missing

reproduce-%: $(READY)
	$(benchmarks) --data "$$DATA" $(BENCH) $*

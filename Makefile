# Experiments and checks. Every target sets up .venv itself. See docs/experiments.md.
#
#   make demo                        a small run that needs no download
#   make experiment DATA=photos/     features and kernels once, then SPLITS splits, with baselines
#   make caltech101 [DATA=...]       the same; without DATA it downloads Caltech-101
#   make slurm DATA=photos/          the same as job arrays; settings in configs/site.mk
#   make lecture-table DATA=...      every descriptor alone, and every way of combining them
#   make regions-table DATA=...      bags of regions, cue by cue
#   make classifiers DATA=...        eight classifiers on 21×12 thumbnails
#   make ratings DATA=... TRAIN_LIST=... TEST_LIST=... TARGET=column     regression on rated images
#   make test, make lint, make bench, make reproduce DATA=...

PYTHON ?= python3
VENV ?= .venv
CALTECH := data/caltech101/images
DATA ?= data/caltech101/images
LABELS ?=
CONFIG ?= default
SPLITS ?= 20
TRAIN ?= 15
TEST ?= 15
SEED ?= 0
FIT_ON ?=
THREADS ?=
OUT ?= runs/experiment
SITE ?= configs/site.mk
ifneq ($(filter slurm,$(MAKECMDGOALS)),)
include $(SITE)
endif
SHARDS ?= 1
export SHARDS

# A method is a name and its options for train-mkl. single@CHANNEL is one channel alone.
METHODS ?= default average best-single fixed-product nearest
options.default := $(OPTIONS)
options.average := --combine average
options.best-single := --combine single
options.fixed-product := --combine fixed-product
options.nearest := --combine nearest
options.alignment := --combine alignment
options.boost := --combine boost
options.product := --combine product
options.lp := --penalty lp -p 2
options.block-l1 := --penalty l1 --weights per-class -C 100
options.block-l1-1v1 := $(options.block-l1) --multiclass one-vs-one
options.varma-ray := --sigma 1 --weights per-class -C 1000
options.varma-ray-1v1 := $(options.varma-ray) --multiclass one-vs-one
options.single := --combine average -C 100
options.single-1v1 := $(options.single) --multiclass one-vs-one
options.single-1nn := --combine nearest

SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
MAKEFLAGS += --no-builtin-rules --no-print-directory

# Users' paths reach the shell as environment variables, so that no character in them is special.
override DATA := $(value DATA)
export DATA LABELS CONFIG
BIN := $(VENV)/bin
READY := $(VENV)/.ready
MKLSEG := $(BIN)/mklseg
threads := $(if $(THREADS),--threads $(THREADS))

.PHONY: help demo caltech101 experiment stamps prepare slurm task results lecture-table regions-table reproduce classifiers ratings vocabularies test lint bench
help:
	@sed -n '/^$$/q; s/^# \{0,1\}//p' Makefile

$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

test: $(READY)
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks $(BENCH)

# Here DATA is the folder of all data sets. `make reproduce-NAME` makes one part's figures again.
figures = $(BIN)/python -m benchmarks --data "$$DATA" $(BENCH)
reproduce: $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(figures) --missing

reproduce-%: $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(figures) $*

vocabularies: $(READY)
	$(BIN)/python -m mklseg.recipes.vocabularies

demo: $(READY)
	$(BIN)/python -m mklseg.recipes.demo runs/demo
	$(MKLSEG) features runs/demo/images | $(MKLSEG) kernels - -o runs/demo/kernels.npz
	$(MKLSEG) train-mkl runs/demo/kernels.npz --labels runs/demo/train.tsv -o runs/demo/model.npz
	$(MKLSEG) classify runs/demo/kernels.npz --model runs/demo/model.npz --only runs/demo/test.tsv | \
	  tee runs/demo/predictions.tsv | $(MKLSEG) evaluate classes - --truth runs/demo/test.tsv
	@$(MKLSEG) evaluate classes runs/demo/predictions.tsv --truth runs/demo/test.tsv --json -o runs/demo/default.json
	@$(MKLSEG) inspect runs/demo/model.npz --json -o runs/demo/default.weights
	$(MKLSEG) report runs/demo -o runs/demo/report.html

folder = $(if $(filter file,$(origin OUT)),runs/$@,$(OUT))
shown = $(MKLSEG) report $1 --format markdown; $(MKLSEG) report $1 -o $(folder)/report.html
images := $(if $(subst $(CALTECH),,$(DATA)),,$(CALTECH))
$(CALTECH): | $(READY)
	$(BIN)/python -m mklseg.recipes.download $@ $(DOWNLOAD)

classifiers: $(READY) | $(images)
	@$(BIN)/python -m mklseg.recipes.classifiers "$$DATA" $(if $(LABELS),--labels "$$LABELS") --json -o $(folder)/classifiers.json
	@$(call shown,$(folder)/classifiers.json)

regions-table: $(READY) | $(images)
	@$(MAKE) stamps OUT=$(folder) CONFIG=regions
	@$(MAKE) $(folder)/regions.json OUT=$(folder) CONFIG=regions
	@$(call shown,$(folder)/regions.json)

$(OUT)/regions.json: $(OUT)/features.npz $(OUT)/kernels.npz
	$(BIN)/python -m mklseg.recipes.regions $^ --labels $(OUT)/all.tsv --seed $(SEED) $(threads) -o $@

caltech101: $(READY) | $(images)
	@$(MAKE) experiment $(if $(filter file,$(origin OUT)),OUT=runs/caltech101)

CHANNELS ?= gb gb-dist self-similarity gist app-grey app-colour shape180 shape360
combined := block-l1-1v1 block-l1 varma-ray-1v1 varma-ray average fixed-product alignment boost default
lecture-table: $(READY) | $(images)
	@$(MAKE) experiment $(if $(filter file,$(origin OUT)),OUT=runs/lecture) $(if $(filter file,$(origin CONFIG)),CONFIG=lecture) \
	  METHODS='$(foreach c,$(CHANNELS),single-1nn@$c single-1v1@$c single@$c) $(combined)' SUMMARY=--grid

# Stamps change only when what follows them does; the second Make then sees what is out of date.
experiment: prepare
	@$(MAKE) results

stamps: $(READY) | $(images)
	@$(BIN)/python -m mklseg.recipes.fingerprint \
	  $(OUT)/images.stamp "$$DATA" "$$LABELS" \
	  $(OUT)/config.stamp "$$CONFIG" $(wildcard configs/$(CONFIG).toml configs/$(CONFIG).npz) '$(FIT_ON)' \
	  $(OUT)/splits.stamp '$(TRAIN) $(TEST) $(SEED)' \
	  $(OUT)/summary.stamp '$(SPLITS) $(METHODS) $(SUMMARY)' \
	  $(foreach m,$(METHODS),$(OUT)/methods/$m.stamp '$(call options,$m)')

# Any scheduler can run `make prepare`, and then `make task STEP=... TASK=...` for each step in turn.
prepare: stamps
	@$(MAKE) --silent $(OUT)/splits/done-$(SPLITS)

steps := $(if $(FIT_ON),,$(if $(filter-out 1,$(SHARDS)),features:$(SHARDS)) all-features:1 $(if $(filter-out 1,$(SHARDS)),kernels:$(SHARDS)) all-kernels:1)
slurm: prepare
	@$(BIN)/python -m mklseg.recipes.slurm $(OUT)/slurm $(steps) split:$(SPLITS) report:1 --sbatch='$(SBATCH_OPTIONS)' $(if $(WAIT),--wait)

options = $(options.$(firstword $(subst @, ,$1)))$(if $(findstring @,$1), --channels $(lastword $(subst @, ,$1)))
splits := $(shell seq -f %02g 1 $(SPLITS))
scores := $(foreach s,$(splits),$(foreach m,$(METHODS),$(OUT)/$s/$m.json))
weights := $(if $(filter default,$(METHODS)),$(foreach s,$(splits),$(OUT)/$s/default.weights))
kernels = $(if $(FIT_ON),$(OUT)/$1/kernels.npz,$(OUT)/kernels.npz)
split = $(patsubst %/,%,$(dir $*))

results: $(OUT)/summary.txt $(OUT)/report.html
	@cat $<

shards = $(if $(filter-out 1,$(SHARDS)),$(foreach i,$(shell seq $(SHARDS)),$(OUT)/shards/$1-$i-$(SHARDS).npz))
step.features = $(word $(TASK),$(call shards,features))
step.all-features = $(OUT)/features.npz
step.kernels = $(word $(TASK),$(call shards,kernels))
step.all-kernels = $(OUT)/kernels.npz
step.split = $(filter $(OUT)/$(word $(TASK),$(splits))/%,$(scores) $(weights))
step.report = $(OUT)/summary.txt $(OUT)/report.html
task: $(step.$(STEP))

$(OUT)/all.tsv: $(OUT)/images.stamp
	$(if $(LABELS),cp "$$LABELS" $@,$(MKLSEG) labels "$$DATA" -o $@)

# `split` leaves an unchanged list alone, so more SPLITS do not redo the earlier ones.
$(OUT)/splits/done-$(SPLITS): $(OUT)/all.tsv $(OUT)/splits.stamp
	$(MKLSEG) split $< --train $(TRAIN) --test $(TEST) --repeats $(SPLITS) --seed $(SEED) -o $(@D)
	@touch $@

describe = $(MKLSEG) features "$$DATA" --only $< -c "$$CONFIG" $(if $(wildcard $@),--reuse $@) $(threads) -o $@
ifeq ($(SHARDS),1)
$(OUT)/features.npz: $(OUT)/all.tsv $(OUT)/config.stamp
	$(describe)

$(OUT)/kernels.npz: $(OUT)/features.npz
	$(MKLSEG) kernels $< $(threads) -o $@
else
$(OUT)/shards/features-%.npz: $(OUT)/all.tsv $(OUT)/config.stamp
	$(describe) --shard $(subst -,/,$*)

$(OUT)/shards/kernels-%.npz: $(OUT)/features.npz
	$(MKLSEG) kernels $< $(threads) -o $@ --shard $(subst -,/,$*)

$(OUT)/features.npz $(OUT)/kernels.npz: $(OUT)/%.npz: $$(call shards,$$*)
	$(MKLSEG) merge $^ -o $@
endif

$(OUT)/%/kernels.npz: $(OUT)/splits/%/train.tsv $(OUT)/splits/%/test.tsv $(OUT)/config.stamp $(OUT)/images.stamp
	$(MKLSEG) features "$$DATA" --only <(cat $(wordlist 1,2,$^)) -c "$$CONFIG" --fit-on $< $(threads) | \
	  $(MKLSEG) kernels - $(threads) -o $@

$(OUT)/%.model.npz: $$(call kernels,$$(split)) $(OUT)/splits/$$(split)/train.tsv $(OUT)/methods/$$(notdir $$*).stamp
	@mkdir -p $(@D)
	$(MKLSEG) train-mkl $< --labels $(word 2,$^) $(call options,$(*F)) $(threads) -o $@ 2> $(OUT)/$*.log || \
	  { cat $(OUT)/$*.log >&2; exit 1; }
	@! grep ^Warning $(OUT)/$*.log >&2 || true

$(OUT)/%.tsv: $$(call kernels,$$(split)) $(OUT)/%.model.npz $(OUT)/splits/$$(split)/test.tsv
	$(MKLSEG) classify $< --model $(word 2,$^) --only $(word 3,$^) $(threads) -o $@

$(OUT)/%.json: $(OUT)/%.tsv $(OUT)/splits/$$(split)/test.tsv
	$(MKLSEG) evaluate classes $< --truth $(word 2,$^) --json -o $@

$(OUT)/%.weights: $(OUT)/%.model.npz
	$(MKLSEG) inspect $< --json -o $@

$(OUT)/summary.txt: $(scores) $(weights) $(OUT)/summary.stamp
	@$(MKLSEG) evaluate summary $(scores) $(weights) $(SUMMARY) -o $@

$(OUT)/report.html: $(OUT)/summary.txt
	@ln -sfn -- "$$(cd -- "$$DATA" && pwd)" $(OUT)/images
	@$(MKLSEG) report $(scores) $(weights) --images $(OUT)/images -o $@

# Boxes in the lists, or in BOXES, crop the images; LANDMARKS is a table of coordinates by id.
export TRAIN_LIST TEST_LIST TARGET BOXES LANDMARKS
rated := $(if $(filter file,$(origin OUT)),runs/ratings,$(OUT))
tables := $(rated)/kernels.npz $(if $(LANDMARKS),$(rated)/landmarks.npz)
ratings: $(READY)
	@test -n "$$TRAIN_LIST" -a -n "$$TEST_LIST" || { echo 'give TRAIN_LIST=... and TEST_LIST=...' >&2; exit 2; }
	$(MKLSEG) features "$$DATA" -c $(if $(filter file,$(origin CONFIG)),ratings,"$$CONFIG") $(if $(BOXES),--crop "$$BOXES") \
	  $(if $(wildcard $(rated)/features.npz),--reuse $(rated)/features.npz) $(threads) -o $(rated)/features.npz
	$(MKLSEG) kernels $(rated)/features.npz $(threads) -o $(rated)/kernels.npz
	$(if $(LANDMARKS),$(MKLSEG) features "$$LANDMARKS" -o $(rated)/landmarks.npz)
	for target in $${TARGET:-value}; do \
	  $(MKLSEG) train-mkl $(tables) --labels "$$TRAIN_LIST" --task regress --target "$$target" $(OPTIONS) $(threads) \
	    -o "$(rated)/$$target.npz"; \
	  $(MKLSEG) classify $(tables) --model "$(rated)/$$target.npz" --only "$$TEST_LIST" -o "$(rated)/$$target.tsv"; \
	  $(MKLSEG) evaluate values "$(rated)/$$target.tsv" --truth "$$TEST_LIST" --target "$$target"; \
	  $(MKLSEG) evaluate values "$(rated)/$$target.tsv" --truth "$$TEST_LIST" --target "$$target" --json -o "$(rated)/$$target.json"; \
	  $(MKLSEG) inspect "$(rated)/$$target.npz" --json -o "$(rated)/$$target.weights"; \
	done
	$(MKLSEG) report $(rated) -o $(rated)/report.html

"""Build the lookup table of results/lookup, and evaluate the strategies and the shared evaluator against it.

python benchmarks/lookup.py build UTD_MHAD    trains every architecture; run it again to resume
python benchmarks/lookup.py judge UTD_MHAD
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import kendalltau, sem

import gcnsearch
from gcnsearch.data.splits import TrainingClips
from gcnsearch.runtime.device import Runtime
from gcnsearch.search import lookup
from gcnsearch.search.evaluators.scorer import Scorer
from gcnsearch.search.evaluators.shared import create_supernet_trainer, sample_training_path
from gcnsearch.search.evaluators.trained import TrainingJob, create_trial_recipe
from gcnsearch.search.event_log import EventLog
from gcnsearch.search.executors import Resources, open_executor
from gcnsearch.search.jobs import WorkerContext
from gcnsearch.search.repeated_training import run_training_jobs
from gcnsearch.storage.records import ComparisonRecord
from gcnsearch.storage.run_directory import RunDirectory, is_run
from gcnsearch.utils import registry, tables
from gcnsearch.workflows.data_records import create_data_record
from gcnsearch.workflows.lifecycle import create_runtime_record

TABLE_DIRECTORY = Path(__file__).parents[1] / "results/lookup"
RUN_DIRECTORY = Path("results/runs/lookup")
SEED_COUNT = 2
SUPERNET_COUNT = 5


def open_run_directory(space, dataset, worker_count):
    """Return the run whose log holds the finished trainings, so that an interrupted build can resume."""
    if is_run(RUN_DIRECTORY):
        return RunDirectory(RUN_DIRECTORY)
    record = ComparisonRecord(
        kind="comparison",
        preset=space.preset,
        seed_count=SEED_COUNT,
        scores_test_clips=False,
        data=create_data_record(dataset, RUN_DIRECTORY),
        runtime=create_runtime_record(Runtime.choose(), worker_count),
        files={},
    )
    return RunDirectory.create(RUN_DIRECTORY, record)


def build_table(space, dataset, worker_context, worker_count):
    points = list(lookup.enumerate_points(space))
    jobs = []
    for point in points:
        architecture = space.resolve(point)
        recipe = create_trial_recipe(architecture, space.preset, space.search.trained_epochs)
        jobs += [TrainingJob(architecture, recipe, seed) for seed in range(SEED_COUNT)]
    placements = Runtime.choose().assign_workers(worker_count)
    directory = open_run_directory(space, dataset, len(placements))
    timeout = space.search.timeout
    with (
        directory.open_for_writing(),
        open_executor(Resources(), placements, worker_context, directory.scratch, timeout) as executor,
    ):
        results = run_training_jobs("Training", jobs, executor, EventLog(directory))
    write_scores(space, points, results)


def write_scores(space, points, results):
    """Write one row for each point. `results` has `SEED_COUNT` consecutive entries for each point."""
    header = [decision.name for decision in space.decisions]
    for seed in range(SEED_COUNT):
        header += [f"loss_{seed}", f"accuracy_{seed}"]
    rows = [header]
    for index, point in enumerate(points):
        row = [decision.options[point[decision.name]] for decision in space.decisions]
        for result in results[index * SEED_COUNT : (index + 1) * SEED_COUNT]:
            row += [round(result.loss, 4), round(result.accuracy, 4)]
        rows.append(row)
    (TABLE_DIRECTORY / lookup.SCORES_FILE).write_text(tables.format_csv(rows))


def compute_shared_losses(space, worker_context, seed):
    """Return every architecture's loss on a supernet that is trained on uniformly sampled paths."""
    # The seed varies the supernet's training, while the fold stays that of the table.
    seeded_context = replace(worker_context, seed=seed, cache={("folds", 0): worker_context.get_folds()})
    trainer = create_supernet_trainer(space, seeded_context)
    paths = [
        sample_training_path(space, space.sample, 1_000_000 * seed + step)
        for step in range(trainer.total_steps)
    ]
    trainer.run(trainer.total_steps, paths=paths)
    scorer = Scorer(space, worker_context.get_folds(), worker_context.device)
    scorer.model.load_state_dict(trainer.model.state_dict())
    return [scorer.score(space.resolve(point)).loss for point in lookup.enumerate_points(space)]


def print_rank_correlations(space, worker_context):
    losses = np.array(lookup.read_losses(TABLE_DIRECTORY))  # (architectures, seeds)
    print(f"Kendall's tau between the table's seeds: {kendalltau(*losses.T).statistic:.2f}")
    taus = [
        kendalltau(compute_shared_losses(space, worker_context, seed), losses.mean(1)).statistic
        for seed in range(SUPERNET_COUNT)
    ]
    print(f"The shared evaluator against the table: {np.mean(taus):.2f}", np.round(taus, 2))


def print_strategy_scores():
    for entry in registry.list_entries("strategies"):
        result = gcnsearch.judge_strategy(entry.name, TABLE_DIRECTORY)
        print(
            f"{entry.name}: {result['mean_tried']:.1f} ± {sem(result['tried']):.1f} architectures tried, "
            f"{result['stalled_seeds']} of {len(result['tried'])} seeds stalled"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["build", "judge"])
    parser.add_argument("data")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    space = gcnsearch.load_space(TABLE_DIRECTORY / lookup.SPACE_FILE)
    dataset = gcnsearch.open_dataset(arguments.data)
    clips = TrainingClips.from_dataset(dataset)
    worker_context = WorkerContext(clips, space.search.validation_share, 0, str(Runtime.choose().device))
    with gcnsearch.show_progress():
        if arguments.action == "build":
            build_table(space, dataset, worker_context, arguments.workers)
        else:
            print_rank_correlations(space, worker_context)
            print_strategy_scores()


if __name__ == "__main__":
    main()

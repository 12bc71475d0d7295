"""A worker's job: run the pipeline on files, and export each case."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import cv2

from vessel_monai.batch.stored_analysis import find_stored_analysis
from vessel_monai.batch.tasks import DetailRows, RunConfig, Task, TaskResult
from vessel_monai.core.case import Case
from vessel_monai.core.errors import ModelError, UnsuitableError, describe_error
from vessel_monai.export.case_writer import CaseWriter
from vessel_monai.inference.bundle import Bundle
from vessel_monai.io.image_file import ImageFile
from vessel_monai.io.output_files import OutputFiles
from vessel_monai.io.reader import open_image
from vessel_monai.pipeline.masks import read_masks
from vessel_monai.pipeline.routing import Segmenter
from vessel_monai.pipeline.segmenting import ImageInput, segment_inputs


class Processor:
    """Errors of a model or of the disk are raised; those of a file become its row."""

    def __init__(self, config: RunConfig) -> None:
        self.config = config
        bundles = [Bundle(root) for root, _ in config.models]
        for bundle, (_, checksum) in zip(bundles, config.models, strict=True):
            if bundle.checksum() != checksum:
                raise ModelError(f"a worker finds another model in {bundle.root}, or none")
        cv2.setNumThreads(config.threads)
        self.segmenter = Segmenter(bundles, config.device, config.threads)
        self.needs_analysis = config.command != "segment" or "av_mask" in config.extras

    def __call__(self, tasks: Sequence[Task]) -> list[TaskResult]:
        try:
            return self._process_tasks(tasks)
        except (ModelError, OSError):
            raise
        except Exception as error:  # One file's error must not stop the others.
            if len(tasks) > 1:
                return [task_result for task in tasks for task_result in self([task])]
            if isinstance(error, UnsuitableError):
                return [TaskResult.without_mask("skipped", str(error))]
            reason = "there is not enough memory" if isinstance(error, MemoryError) else None
            return [TaskResult.without_mask("failed", reason or describe_error(error))]

    def _process_tasks(self, tasks: Sequence[Task]) -> list[TaskResult]:
        with ExitStack() as stack:
            inputs = [
                ImageInput(stack.enter_context(open_image(Path(task.path))), task.overrides)
                for task in tasks
            ]
            if self.config.command == "measure":
                all_cases = [
                    read_masks(file, self.config.kind, overrides, find_stored_analysis(file.path))
                    for file, overrides, _ in inputs
                ]
            else:
                all_cases = segment_inputs(self.segmenter, inputs, self.needs_analysis)
            return [
                self._export_cases(task, item.file, cases)
                for task, item, cases in zip(tasks, inputs, all_cases, strict=True)
            ]

    def _export_cases(self, task: Task, file: ImageFile, cases: Iterable[Case]) -> TaskResult:
        files = OutputFiles(self.config.out, self.config.scratch)
        with ExitStack() as stack:
            writer = CaseWriter(files, task.name, file, self.config.extras, stack)
            for case in self._analyze_cases(map(writer.write_predictions, cases)):
                writer.write_analysis(case)
                case.release_arrays()
            rows = writer.finish_rows()
        return TaskResult(rows, files.written, [DetailRows(*part) for part in writer.table_parts])

    def _analyze_cases(self, cases: Iterator[Case]) -> Iterator[Case]:
        if not self.needs_analysis:
            return cases
        from vessel_monai.pipeline import analysis  # `segment` needs no SciPy.

        if self.config.command == "segment":
            stages = analysis.ARTERY_VEIN_STAGES
            return (analysis.analyze_case(case, self.segmenter, stages) for case in cases)
        is_measure = self.config.command == "measure"
        return analysis.analyze_frames(cases, None if is_measure else self.segmenter)

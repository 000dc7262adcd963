"""The reader plugin contract, and the options and context that a reader receives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, cast, get_args

from gcnsearch.data.clip import Channels, Clip, Coordinates, Skeleton, Skipped
from gcnsearch.data.dataset import ReadSettings
from gcnsearch.data.layout import Layout
from gcnsearch.data.reading.limits import MAX_PEOPLE
from gcnsearch.data.reading.source import Source
from gcnsearch.utils.errors import InputError, format_choices_hint
from gcnsearch.utils.files import StrPath
from gcnsearch.utils.option_names import format_option
from gcnsearch.utils.registry import Plugin

ClipStream = Iterable[Clip | Skipped]

PER_FRAME = "frames"  # the `labels` value for which a table's label column marks intervals within each clip


def is_labels_array(labels: StrPath | None) -> bool:
    """Return whether the `labels` option names a `.npy` file, which has one label per clip of a keypoint array."""
    return str(labels).lower().endswith(".npy")


def map_clips(clips: ClipStream, transform: Callable[[Clip], Clip | Skipped]) -> ClipStream:
    """Apply `transform` lazily to each `Clip`, and pass each `Skipped` through."""
    return (transform(clip) if isinstance(clip, Clip) else clip for clip in clips)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Options for what the content of a source does not determine.

    Args:
        layout: A layout, the name of a built-in layout, or the path of a layout file.
        channels: The values of a joint in source order, such as `"yxs"`, or the channels to keep.
        coordinates: `"image"` or `"world"`: the system to read from a file that has both, or else the
            system that the file has.
        axes: The axis order of a plain array, such as `"NCTVM"`.
        labels: The path of a side table or of a labels array, or `"frames"` for per-frame labels.
        pattern: A pattern for clip names, such as `"{label}/{subject}_*"`.
        split: The name of a split that the source or its benchmark defines, or of the part to put all clips in.
        fps: The frame rate, for intervals in seconds over a recording that has only frame numbers.
        people: The maximum number of people per clip.
        each_person: Whether to produce one clip per tracked person.
        uncut: Whether to keep a long recording as one clip, ignoring its interval labels.
        predicting: Whether the clips are read for prediction. Directories then supply no labels, and invalid
            files are skipped unless all are invalid.
        reader: The name of the reader. By default, it is selected from the content.
        expected: The skeleton of the model that receives the clips. It resolves ambiguities in the source.
        trained_with: The settings that the training data of that model was read with.

    Raises:
        InputError: If `channels`, `coordinates`, `people` or `fps` is invalid.
    """

    layout: Layout | StrPath | None = None
    channels: str | None = None
    coordinates: Coordinates | None = None
    axes: str | None = None
    labels: StrPath | None = None
    pattern: str | None = None
    split: str | None = None
    fps: float | None = None
    people: int | None = None
    each_person: bool = False
    uncut: bool = False
    predicting: bool = False
    reader: str | None = None
    expected: Skeleton | None = None
    training_settings: ReadSettings = field(default=ReadSettings())

    def __post_init__(self) -> None:
        if self.channels is not None and (
            self.sorted_channels not in get_args(Channels) or "s" in self.channels[:-1]
        ):
            hint = format_choices_hint(self.channels, [*get_args(Channels), "yxs"])
            hint += " The s is a score or confidence."
            raise InputError(f"unknown channels '{self.channels}'", hint, format_option("channels"))
        if self.coordinates not in (None, *get_args(Coordinates)):
            hint = format_choices_hint(str(self.coordinates), get_args(Coordinates))
            raise InputError(f"unknown coordinates '{self.coordinates}'", hint, format_option("coordinates"))
        if self.people is not None and not 1 <= self.people <= MAX_PEOPLE:
            problem = f"people must be between 1 and {MAX_PEOPLE}, got {self.people}"
            raise InputError(problem, "It is the maximum number of people per clip.", format_option("people"))
        if self.fps is not None and not self.fps > 0:
            problem = f"fps must be > 0, got {self.fps}"
            raise InputError(problem, "It is the frame rate, in frames per second.", format_option("fps"))

    @property
    def sorted_channels(self) -> Channels | None:
        """`channels` in storage order: `yxs` becomes `xys`."""
        return cast(Channels, "".join(sorted(self.channels, key="xyzs".find))) if self.channels else None

    def apply_training_settings(self, reader_name: str) -> "ReadOptions":
        """Return a copy whose unset options default to `trained_with`."""
        settings = self.training_settings
        options = replace(
            self, people=self.people or settings.people, each_person=self.each_person or settings.each_person
        )
        # Channel order and per-frame labels describe one format, so they do not carry over to another.
        if settings.reader != reader_name and {settings.reader, reader_name} != {"arrays", "table"}:
            return options
        labels = self.labels or (PER_FRAME if settings.frame_labels and not self.uncut else None)
        return replace(options, channels=self.channels or settings.channels, labels=labels)

    def to_settings(self, reader_name: str) -> ReadSettings:
        """Return the subset of these options that a dataset stores."""
        return ReadSettings(
            reader=reader_name,
            channels=self.channels,
            axes=self.axes and self.axes.upper(),
            people=self.people,
            each_person=self.each_person,
            frame_labels=self.labels == PER_FRAME,
        )


@dataclass(frozen=True)
class ReadContext:
    """The state of one read of a source.

    Attributes:
        options: The user's options.
        layout: The layout that `options.layout` names.
        layout_beside: The layout from a `layout.yaml` next to the source.
        is_single_file: Whether the source is one file instead of a directory.
        notes: The assumptions made so far, as messages for the user.
    """

    options: ReadOptions
    layout: Layout | None = None
    sidecar_layout: Layout | None = None
    is_single_file: bool = True
    notes: list[str] = field(default_factory=list)

    @property
    def candidate_layouts(self) -> list[Layout]:
        """The user's layout if there is one, and otherwise the sidecar layout and the model's layout."""
        if self.layout:
            return [self.layout]
        model_layout = self.options.expected.layout if self.options.expected else None
        return [layout for layout in (self.sidecar_layout, model_layout) if layout]

    def get_clip_name(self, file_name: str, clip_name: str) -> str:
        """Return the name of one clip of a file, prefixed with `file_name` if the source has several files."""
        if clip_name in ("", file_name.rpartition("/")[2]):
            return file_name
        return clip_name if self.is_single_file else f"{file_name}/{clip_name}"

    def add_note(self, message: str) -> None:
        """Report an assumption to the user. Duplicates are dropped, so `message` should not name a clip."""
        if message not in self.notes:
            self.notes.append(message)


class Reader(Plugin, ABC):
    """A plugin that parses one format and tracks people. It never centres, scales, pads or resamples.

    For a format whose files can be parsed independently, subclass `FileReader` instead.

    Attributes:
        suffixes: The file suffixes of the format, in lower case.
        general: Whether a more specific reader takes precedence for files that both can read.
        has_splits: Whether the files define named splits, of which `read` selects one.
        title: The dataset name, for a format that only one dataset uses.
        class_order: The order of the labels. Unlisted labels follow in natural order.
    """

    group = "readers"
    suffixes: ClassVar[tuple[str, ...]] = ()
    is_generic: ClassVar[bool] = False
    has_splits: ClassVar[bool] = False
    title: ClassVar[str | None] = None
    class_order: ClassVar[Sequence[str]] = ()

    @abstractmethod
    def can_read(self, source: Source) -> bool:
        """Return whether a source is in this reader's format. It is called on every source, so it must be fast.

        Args:
            source: The file or directory to test.

        Returns:
            True if `read` understands the format of `source`.
        """

    @abstractmethod
    def read(self, source: Source, context: ReadContext) -> ClipStream:
        """Read a source without modifying it.

        Args:
            source: The file or directory to read.
            context: The options of this read, and the notes to add to.

        Returns:
            A lazy iterable of clips that all have the same skeleton, with a `Skipped` for each unused one.

        Raises:
            InputError: If the source is invalid.
        """

    def list_recording_paths(self, source: Source) -> Sequence[str]:
        """Return the recordings' paths relative to `source`, if directory names may supply labels and subjects."""
        return ()

    def list_names(self, source: Source) -> Sequence[str]:
        """Return the possible clip names that are known without reading `source`."""
        return ()

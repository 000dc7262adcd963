"""Imported datasets as a source, for prediction or to assign other splits or labels."""

from gcnsearch.data import store
from gcnsearch.data.clip import Clip, Skeleton
from gcnsearch.data.reading.identify import layout_for
from gcnsearch.data.reading.reader import ClipStream, ReadContext, Reader
from gcnsearch.data.reading.source import Source


class Imported(Reader):
    """A dataset directory that `gcnsearch import` wrote."""

    def can_read(self, source: Source) -> bool:
        return store.is_stored_dataset(source.path)

    def read(self, source: Source, context: ReadContext) -> ClipStream:
        dataset = store.read_dataset(source.path)
        layout = layout_for(len(dataset.layout), context) if context.layout else dataset.layout
        skeleton = Skeleton(layout, dataset.channels)
        for index, record in enumerate(dataset.records):
            yield Clip(
                record.name,
                dataset.keypoints(index),
                label=record.label,
                subject=record.subject,
                split=record.split if dataset.has_source_split else None,
                skeleton=skeleton,
                coordinates=dataset.read_settings.coordinates,
                unmasked_digest=record.digest,
            )

"""Keypoints in COCO's format (Lin and others, ECCV 2014), as AlphaPose and many others write them."""

from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel, JsonValue

from gcnsearch.data.clip import NO_PERSON_REASON, Channels, Skipped
from gcnsearch.data.reading.filewise import FileReader, Recording
from gcnsearch.data.reading.formats.documents import OptionalFloat, read_document
from gcnsearch.data.reading.reader import ClipStream, ReadContext
from gcnsearch.data.reading.timeline import parse_image_names
from gcnsearch.data.reading.tracking.pose_detections import PoseDetection, assemble_clips


class _Annotation(BaseModel):
    image_id: int | str
    keypoints: list[OptionalFloat]
    track_id: int | None = None
    idx: JsonValue = None  # AlphaPose's track id, or a list if tracking was disabled

    def get_track_id(self) -> float | None:
        return self.idx if isinstance(self.idx, int | float) else self.track_id


class _Image(BaseModel):
    id: int | str
    file_name: str


class _Document(BaseModel):
    annotations: list[_Annotation]
    images: list[_Image] = []


class Coco(FileReader):
    """COCO keypoint results or annotations, and AlphaPose's results. Image names identify videos and frames."""

    suffixes = (".json",)

    def matches(self, file: Path, head: bytes) -> bool:
        has_detections = b'"image_id"' in head and b'"keypoints"' in head
        has_images = b'"images"' in head and b'"file_name"' in head
        return has_detections or has_images

    def parse(self, recording: Recording, context: ReadContext) -> ClipStream:
        document = read_document(recording.file, list[_Annotation] | _Document)
        annotations = document if isinstance(document, list) else document.annotations
        images = [] if isinstance(document, list) else document.images
        file_names = {image.id: image.file_name for image in images}
        image_ids = list(dict.fromkeys(annotation.image_id for annotation in annotations))
        image_names = [str(file_names.get(image_id, image_id)) for image_id in image_ids]
        videos, frames, frames_are_seconds = parse_image_names(image_names, context)
        position_by_image_id = dict(zip(image_ids, zip(videos, frames, strict=True), strict=True))

        channels: Channels = "xyz" if context.options.sorted_channels == "xyz" else "xys"
        detections_by_video = defaultdict(list)
        for annotation in annotations:
            video, frame = position_by_image_id[annotation.image_id]
            detection = PoseDetection(frame, annotation.keypoints, channels, annotation.get_track_id())
            detections_by_video[video].append(detection)
        if not detections_by_video:
            yield Skipped(recording.name, NO_PERSON_REASON)
        has_one_video = len(detections_by_video) == 1
        for video in sorted(detections_by_video):
            name = recording.name if has_one_video else context.get_clip_name(recording.name, video)
            yield from assemble_clips(
                name, detections_by_video[video], context, "coco-17", frames_are_seconds=frames_are_seconds
            )

"""Local text recognition: the PP-OCRv6 detection and recognition models, run by OpenCV."""

import functools
import math
import threading
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from PIL import Image

from turnscope.files import ocr_models
from turnscope.files.readers.document_text import Box
from turnscope.files.readers.limits import check_limit
from turnscope.files.readers.page_layout import Segment
from turnscope.files.readers.text_decoding import normalize_text

DETECTION_AREA_PIXELS = 1_150**2
MAX_DETECTION_SCALE = 2
MAX_LINES_PER_PAGE = 2_000
LINE_HEIGHT_PIXELS = 48
MAX_LINE_WIDTH_PIXELS = 4_000
# PP-OCR's defaults: the probabilities of a text pixel, a line and its text, and the margin around a line.
MIN_PIXEL_SCORE, MIN_LINE_SCORE, MIN_TEXT_SCORE, UNCLIP_RATIO = 0.3, 0.5, 0.5, 1.6
UPRIGHT_TEXT_SCORE = 0.93
ORIENTATION_SAMPLE_SIZE = 5

_NETWORK_LOCK = threading.Lock()  # an OpenCV network holds the state of its current call

type Array = np.ndarray[Any, Any]


@dataclass(frozen=True)
class _OcrModels:
    detector: cv2.dnn.Net
    recognizer: cv2.dnn.Net
    alphabet: list[str]


@dataclass(frozen=True)
class _Line:
    """A rectangle in pixels. `angle` is clockwise in degrees, from -45 to 45."""

    center_x: float
    center_y: float
    width: float
    height: float
    angle: float

    def get_corners(self) -> Array:
        """Return the bottom left, top left, top right and bottom right corners."""
        cosine, sine = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        offsets = np.array([[-1, 1], [-1, -1], [1, -1], [1, 1]]) * [self.width / 2, self.height / 2]
        corners: Array = offsets @ np.array([[cosine, sine], [-sine, cosine]]) + [self.center_x, self.center_y]
        return corners.astype(np.float32)


def recognize_text(image: Image.Image) -> tuple[Image.Image, list[Segment]]:
    """Return the RGB `image`, rotated if its text is sideways or upside down, and the text segments in it."""
    with _NETWORK_LOCK:
        models = _load_models()
        lines = _detect_lines(models, image)
        if sum(line.height > 2 * line.width for line in lines) > sum(line.width > 2 * line.height for line in lines):
            image = image.transpose(Image.Transpose.ROTATE_90)
            lines = _detect_lines(models, image)
        if _is_upside_down(models, np.asarray(image), lines):
            image = image.transpose(Image.Transpose.ROTATE_180)
            lines = _detect_lines(models, image)
        pixels = np.asarray(image)
        recognized_lines = [(line, *_recognize_line(models, _crop_line(pixels, line))) for line in lines]
    recognized_lines = [
        (line, text, score) for line, text, score in recognized_lines if text and score >= MIN_TEXT_SCORE
    ]
    angles = [line.angle for line, _, _ in recognized_lines if line.width > 4 * line.height]
    skew_radians = math.radians(np.median(angles)) if angles else 0
    return image, [_create_segment(line, text, skew_radians, image) for line, text, _ in recognized_lines]


@functools.cache
def _load_models() -> _OcrModels:
    directory = ocr_models.get_model_directory()
    detector_bytes, recognizer_bytes = (
        (directory / name).read_bytes() for name in (ocr_models.DETECTION_MODEL, ocr_models.RECOGNITION_MODEL)
    )
    # The alphabet is the model's last metadata entry, which OpenCV does not expose: a key, a tag and a 3-byte length.
    characters = recognizer_bytes.rpartition(b"character\x12")[2][3:].decode().split("\n")
    return _OcrModels(
        cv2.dnn.readNetFromONNX(np.frombuffer(detector_bytes, np.uint8)),
        cv2.dnn.readNetFromONNX(np.frombuffer(recognizer_bytes, np.uint8)),
        ["", *characters, " "],  # index 0 is the CTC blank
    )


def _run_network(network: cv2.dnn.Net, pixels: Array) -> Array:
    network.setInput(cv2.dnn.blobFromImage(pixels, 1 / 127.5, mean=(127.5, 127.5, 127.5), swapRB=True))
    output: Array = network.forward()[0]
    return output


def _detect_lines(models: _OcrModels, image: Image.Image) -> list[_Line]:
    scale = min(MAX_DETECTION_SCALE, math.sqrt(DETECTION_AREA_PIXELS / (image.width * image.height)))
    width, height = (min(8_000, max(32, round(side * scale / 32) * 32)) for side in image.size)
    pixel_scores = _run_network(models.detector, np.asarray(image.resize((width, height))))[0]
    mask = cv2.dilate((pixel_scores > MIN_PIXEL_SCORE).astype(np.uint8), np.ones((2, 2), np.uint8))
    lines = []
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, box_width, box_height = cv2.boundingRect(contour)
        region = np.s_[top : top + box_height, left : left + box_width]
        if min(box_width, box_height) < 3 or pixel_scores[region][mask[region] > 0].mean() < MIN_LINE_SCORE:
            continue
        points = (contour[:, 0] * [image.width / width, image.height / height]).astype(np.float32)
        (center_x, center_y), (line_width, line_height), angle = cv2.minAreaRect(points)
        if (quarter_turns := round(angle / 90)) % 2:
            line_width, line_height = line_height, line_width
        angle = angle - 90 * quarter_turns if line_width > 2 * line_height else 0
        margin = UNCLIP_RATIO * line_width * line_height / (line_width + line_height)
        lines.append(_Line(center_x, center_y, line_width + margin, line_height + margin, angle))
    check_limit(len(lines), MAX_LINES_PER_PAGE, "text segments on a page")
    return lines


def _crop_line(pixels: Array, line: _Line) -> Array:
    width, height = max(1, round(line.width)), max(1, round(line.height))
    target_corners = np.array([[0, height], [0, 0], [width, 0]], np.float32)
    transform = cv2.getAffineTransform(line.get_corners()[:3], target_corners)
    return cv2.warpAffine(pixels, transform, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _recognize_line(models: _OcrModels, pixels: Array) -> tuple[str, float]:
    """Return the text in the image of one line, and the mean probability of its characters."""
    width = min(MAX_LINE_WIDTH_PIXELS, max(16, round(LINE_HEIGHT_PIXELS * pixels.shape[1] / pixels.shape[0])))
    pixels = cv2.resize(pixels, (width, LINE_HEIGHT_PIXELS))
    pixels = cv2.copyMakeBorder(pixels, 0, 0, 0, 16 + -width % 16, cv2.BORDER_CONSTANT, value=(127, 127, 127))
    probabilities = _run_network(models.recognizer, pixels)
    character_indexes = probabilities.argmax(axis=1)
    emitting_steps = np.flatnonzero((character_indexes != 0) & (np.diff(character_indexes, prepend=0) != 0))
    text = normalize_text("".join(models.alphabet[index] for index in character_indexes[emitting_steps]))
    return text, float(probabilities[emitting_steps, character_indexes[emitting_steps]].mean()) if text else 0


def _is_upside_down(models: _OcrModels, pixels: Array, lines: list[_Line]) -> bool:
    """Return whether a sample of the lines is recognized with more confidence after a half turn."""
    sample_lines = sorted(lines, key=lambda line: abs(line.width / line.height - 8))[:ORIENTATION_SAMPLE_SIZE]
    crops = [_crop_line(pixels, line) for line in sample_lines]
    upright_score = sum(_recognize_line(models, crop)[1] for crop in crops)
    if upright_score >= UPRIGHT_TEXT_SCORE * len(crops):
        return False
    return sum(_recognize_line(models, cv2.rotate(crop, cv2.ROTATE_180))[1] for crop in crops) > upright_score


def _create_segment(line: _Line, text: str, skew_radians: float, image: Image.Image) -> Segment:
    """Return a segment in coordinates rotated by `skew_radians`, so that the rows of a tilted page are horizontal."""
    x = line.center_x * math.cos(skew_radians) + line.center_y * math.sin(skew_radians)
    y = line.center_y * math.cos(skew_radians) - line.center_x * math.sin(skew_radians)
    corners = (line.get_corners() / image.size).clip(0, 1)
    box = Box(*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist())
    half_width = max(line.width / 4, (line.width - line.height / 2) / 2)  # without the margin
    return Segment(text, x - half_width, x + half_width, y + 0.25 * line.height, 0.8 * line.height, box)

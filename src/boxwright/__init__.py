from boxwright.boxes.formats import convert_boxes
from boxwright.boxes.geometry import Position
from boxwright.boxes.overlap import box_iou
from boxwright.boxes.suppress import non_max_suppression
from boxwright.detections.container import Detections

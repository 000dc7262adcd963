# The built-in layouts, in the layout file format. An entry of `edges` is a chain of two or more joints.
ntu-25:
  joints: [spine_base, spine_middle, neck, head, left_shoulder, left_elbow, left_wrist, left_hand,
    right_shoulder, right_elbow, right_wrist, right_hand, left_hip, left_knee, left_ankle, left_foot,
    right_hip, right_knee, right_ankle, right_foot, spine_shoulder, left_hand_tip, left_thumb,
    right_hand_tip, right_thumb]
  edges: [[20, 1, 0], [20, 2, 3], [20, 4, 5, 6, 7, 22, 21], [20, 8, 9, 10, 11, 24, 23],
    [0, 12, 13, 14, 15], [0, 16, 17, 18, 19]]
  centre: 20
ucla-20:
  joints: [hip_centre, spine, shoulder_centre, head, left_shoulder, left_elbow, left_wrist, left_hand,
    right_shoulder, right_elbow, right_wrist, right_hand, left_hip, left_knee, left_ankle, left_foot,
    right_hip, right_knee, right_ankle, right_foot]
  edges: [[2, 1, 0], [2, 3], [2, 4, 5, 6, 7], [2, 8, 9, 10, 11], [0, 12, 13, 14, 15], [0, 16, 17, 18, 19]]
  centre: 2
utd-20:
  joints: [head, shoulder_centre, spine, hip_centre, left_shoulder, left_elbow, left_wrist, left_hand,
    right_shoulder, right_elbow, right_wrist, right_hand, left_hip, left_knee, left_ankle, left_foot,
    right_hip, right_knee, right_ankle, right_foot]
  edges: [[0, 1, 2, 3], [1, 4, 5, 6, 7], [1, 8, 9, 10, 11], [3, 12, 13, 14, 15], [3, 16, 17, 18, 19]]
  centre: 1
openpose-18:
  joints: [nose, neck, right_shoulder, right_elbow, right_wrist, left_shoulder, left_elbow, left_wrist,
    right_hip, right_knee, right_ankle, left_hip, left_knee, left_ankle, right_eye, left_eye, right_ear,
    left_ear]
  edges: [[1, 0], [0, 14, 16], [0, 15, 17], [1, 2, 3, 4], [1, 5, 6, 7], [2, 8, 9, 10], [5, 11, 12, 13]]
  centre: 1
coco-17:
  joints: [nose, left_eye, right_eye, left_ear, right_ear, left_shoulder, right_shoulder, left_elbow,
    right_elbow, left_wrist, right_wrist, left_hip, right_hip, left_knee, right_knee, left_ankle, right_ankle]
  edges: [[0, 1, 3], [0, 2, 4], [0, 5, 7, 9], [0, 6, 8, 10], [5, 11, 13, 15], [6, 12, 14, 16]]
  centre: 0
ntu_edge-24: # ntu-25 without spine_shoulder, as in ST-GCN
  joints: [spine_base, spine_middle, neck, head, left_shoulder, left_elbow, left_wrist, left_hand,
    right_shoulder, right_elbow, right_wrist, right_hand, left_hip, left_knee, left_ankle, left_foot,
    right_hip, right_knee, right_ankle, right_foot, left_hand_tip, left_thumb, right_hand_tip, right_thumb]
  edges: [[1, 0], [1, 2, 3], [1, 4, 5, 6, 7, 21, 20], [1, 8, 9, 10, 11, 23, 22], [0, 12, 13, 14, 15],
    [0, 16, 17, 18, 19]]
  centre: 2
body-25:
  joints: [nose, neck, right_shoulder, right_elbow, right_wrist, left_shoulder, left_elbow, left_wrist,
    mid_hip, right_hip, right_knee, right_ankle, left_hip, left_knee, left_ankle, right_eye, left_eye,
    right_ear, left_ear, left_big_toe, left_small_toe, left_heel, right_big_toe, right_small_toe, right_heel]
  edges: [[1, 0], [0, 15, 17], [0, 16, 18], [1, 2, 3, 4], [1, 5, 6, 7], [1, 8], [8, 9, 10, 11, 22, 23],
    [11, 24], [8, 12, 13, 14, 19, 20], [14, 21]]
  centre: 1
halpe-26:
  joints: [nose, left_eye, right_eye, left_ear, right_ear, left_shoulder, right_shoulder, left_elbow,
    right_elbow, left_wrist, right_wrist, left_hip, right_hip, left_knee, right_knee, left_ankle, right_ankle,
    head, neck, mid_hip, left_big_toe, right_big_toe, left_small_toe, right_small_toe, left_heel, right_heel]
  edges: [[18, 0], [18, 17], [0, 1, 3], [0, 2, 4], [18, 5, 7, 9], [18, 6, 8, 10], [18, 19],
    [19, 11, 13, 15, 20, 22], [15, 24], [19, 12, 14, 16, 21, 23], [16, 25]]
  centre: 18
mediapipe-33: # has cycles, and three connected components: the face, the mouth and the body
  joints: [nose, left_eye_inner, left_eye, left_eye_outer, right_eye_inner, right_eye, right_eye_outer,
    left_ear, right_ear, mouth_left, mouth_right, left_shoulder, right_shoulder, left_elbow, right_elbow,
    left_wrist, right_wrist, left_pinky, right_pinky, left_index, right_index, left_thumb, right_thumb,
    left_hip, right_hip, left_knee, right_knee, left_ankle, right_ankle, left_heel, right_heel,
    left_foot_index, right_foot_index]
  edges: [[0, 1, 2, 3, 7], [0, 4, 5, 6, 8], [9, 10], [11, 12], [23, 24], [11, 13, 15, 17, 19], [15, 19],
    [15, 21], [12, 14, 16, 18, 20], [16, 20], [16, 22], [11, 23, 25, 27, 29, 31], [27, 31],
    [12, 24, 26, 28, 30, 32], [28, 32]]
  centre: 11
hand-21:
  joints: [wrist, thumb_cmc, thumb_mcp, thumb_ip, thumb_tip, index_finger_mcp, index_finger_pip,
    index_finger_dip, index_finger_tip, middle_finger_mcp, middle_finger_pip, middle_finger_dip,
    middle_finger_tip, ring_finger_mcp, ring_finger_pip, ring_finger_dip, ring_finger_tip, pinky_mcp,
    pinky_pip, pinky_dip, pinky_tip]
  edges: [[0, 1, 2, 3, 4], [0, 5, 6, 7, 8], [0, 9, 10, 11, 12], [0, 13, 14, 15, 16], [0, 17, 18, 19, 20]]
  centre: 0
shrec-22:
  joints: [wrist, palm, thumb_cmc, thumb_mcp, thumb_ip, thumb_tip, index_finger_mcp, index_finger_pip,
    index_finger_dip, index_finger_tip, middle_finger_mcp, middle_finger_pip, middle_finger_dip,
    middle_finger_tip, ring_finger_mcp, ring_finger_pip, ring_finger_dip, ring_finger_tip, pinky_mcp,
    pinky_pip, pinky_dip, pinky_tip]
  edges: [[1, 0, 2, 3, 4, 5], [1, 6, 7, 8, 9], [1, 10, 11, 12, 13], [1, 14, 15, 16, 17], [1, 18, 19, 20, 21]]
  centre: 1
hands-42: # hand-21 for the left hand, then for the right hand
  joints: [left_wrist, left_thumb_cmc, left_thumb_mcp, left_thumb_ip, left_thumb_tip, left_index_finger_mcp,
    left_index_finger_pip, left_index_finger_dip, left_index_finger_tip, left_middle_finger_mcp,
    left_middle_finger_pip, left_middle_finger_dip, left_middle_finger_tip, left_ring_finger_mcp,
    left_ring_finger_pip, left_ring_finger_dip, left_ring_finger_tip, left_pinky_mcp, left_pinky_pip,
    left_pinky_dip, left_pinky_tip, right_wrist, right_thumb_cmc, right_thumb_mcp, right_thumb_ip,
    right_thumb_tip, right_index_finger_mcp, right_index_finger_pip, right_index_finger_dip,
    right_index_finger_tip, right_middle_finger_mcp, right_middle_finger_pip, right_middle_finger_dip,
    right_middle_finger_tip, right_ring_finger_mcp, right_ring_finger_pip, right_ring_finger_dip,
    right_ring_finger_tip, right_pinky_mcp, right_pinky_pip, right_pinky_dip, right_pinky_tip]
  edges: [[0, 1, 2, 3, 4], [0, 5, 6, 7, 8], [0, 9, 10, 11, 12], [0, 13, 14, 15, 16], [0, 17, 18, 19, 20],
    [21, 22, 23, 24, 25], [21, 26, 27, 28, 29], [21, 30, 31, 32, 33], [21, 34, 35, 36, 37],
    [21, 38, 39, 40, 41]]
  centre: 0
holistic-75: # mediapipe-33 followed by hands-42, with an edge from each hand to its wrist
  joints: [nose, left_eye_inner, left_eye, left_eye_outer, right_eye_inner, right_eye, right_eye_outer,
    left_ear, right_ear, mouth_left, mouth_right, left_shoulder, right_shoulder, left_elbow, right_elbow,
    left_wrist, right_wrist, left_pinky, right_pinky, left_index, right_index, left_thumb, right_thumb,
    left_hip, right_hip, left_knee, right_knee, left_ankle, right_ankle, left_heel, right_heel,
    left_foot_index, right_foot_index, left_hand_wrist, left_hand_thumb_cmc, left_hand_thumb_mcp,
    left_hand_thumb_ip, left_hand_thumb_tip, left_hand_index_finger_mcp, left_hand_index_finger_pip,
    left_hand_index_finger_dip, left_hand_index_finger_tip, left_hand_middle_finger_mcp,
    left_hand_middle_finger_pip, left_hand_middle_finger_dip, left_hand_middle_finger_tip,
    left_hand_ring_finger_mcp, left_hand_ring_finger_pip, left_hand_ring_finger_dip,
    left_hand_ring_finger_tip, left_hand_pinky_mcp, left_hand_pinky_pip, left_hand_pinky_dip,
    left_hand_pinky_tip, right_hand_wrist, right_hand_thumb_cmc, right_hand_thumb_mcp, right_hand_thumb_ip,
    right_hand_thumb_tip, right_hand_index_finger_mcp, right_hand_index_finger_pip,
    right_hand_index_finger_dip, right_hand_index_finger_tip, right_hand_middle_finger_mcp,
    right_hand_middle_finger_pip, right_hand_middle_finger_dip, right_hand_middle_finger_tip,
    right_hand_ring_finger_mcp, right_hand_ring_finger_pip, right_hand_ring_finger_dip,
    right_hand_ring_finger_tip, right_hand_pinky_mcp, right_hand_pinky_pip, right_hand_pinky_dip,
    right_hand_pinky_tip]
  edges: [[0, 1, 2, 3, 7], [0, 4, 5, 6, 8], [9, 10], [11, 12], [23, 24], [11, 13, 15, 17, 19], [15, 19],
    [15, 21], [12, 14, 16, 18, 20], [16, 20], [16, 22], [11, 23, 25, 27, 29, 31], [27, 31],
    [12, 24, 26, 28, 30, 32], [28, 32], [15, 33], [16, 54], [33, 34, 35, 36, 37], [33, 38, 39, 40, 41],
    [33, 42, 43, 44, 45], [33, 46, 47, 48, 49], [33, 50, 51, 52, 53], [54, 55, 56, 57, 58],
    [54, 59, 60, 61, 62], [54, 63, 64, 65, 66], [54, 67, 68, 69, 70], [54, 71, 72, 73, 74]]
  centre: 11

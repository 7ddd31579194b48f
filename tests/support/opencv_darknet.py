"""Run a Darknet model in OpenCV 4. A script, since the OpenCV beside trtkit may be 5, which has no such reader.

python opencv_darknet.py CFG WEIGHTS INPUT.npy OUTPUT.npy
"""

import sys

import cv2
import numpy as np

if __name__ == "__main__":
    cfg, weights, source, target = sys.argv[1:]
    batch, net = np.load(source), cv2.dnn.readNetFromDarknet(cfg, weights)
    net.enableWinograd(False)
    tables = []
    for image in batch:
        net.setInput(image[None])
        tables.append(np.concatenate(net.forward(net.getUnconnectedOutLayersNames())))
    np.save(target, tables)

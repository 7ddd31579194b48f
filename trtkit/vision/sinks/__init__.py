"""Writers that take the results of `stream`: annotated MP4, COCO JSON, YOLO text and frames."""

"""Small videos whose frames show their own number."""

import fractions

import av
import numpy as np

_BITS = 8


def numbered(number, height=48, width=64):
    """The low bits of `number` as black and white stripes, above a red and a blue patch."""
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[: height // 2] = (255 * (number >> np.arange(width) * _BITS // width & 1))[:, None]
    pixels[height // 2 :, : width // 2], pixels[height // 2 :, width // 2 :] = (40, 60, 200), (200, 120, 30)
    return pixels


def number_of(pixels):
    height, width = pixels.shape[:2]
    return sum(int(pixels[height // 4, (2 * bit + 1) * width // (2 * _BITS), 1] > 127) << bit for bit in range(_BITS))


def write_video(path, count=30, codec="libx264", *, size=(48, 64), times=None, muxing=None, **settings):
    """`times` are in 25ths of a second. `settings` are attributes of the encoder. There is a keyframe every 10."""
    with av.open(f"file:{path}", "w", container_options=muxing or {}) as container:
        stream = container.add_stream(codec, 25)
        stream.height, stream.width = size
        context = stream.codec_context
        defaults = {"pix_fmt": "yuvj420p" if codec == "mjpeg" else "yuv420p", "gop_size": 10, "thread_count": 1}
        if codec == "libx264":
            defaults["options"] = {"x264-params": "scenecut=0:b-adapt=0:bframes=2"}
        for name, value in (defaults | settings).items():
            setattr(context, name, value)
        for number, time in enumerate(times or range(count)):
            frame = av.VideoFrame.from_ndarray(numbered(number, *size), "bgr24").reformat(
                format=context.pix_fmt,
                dst_colorspace="ITU709" if context.colorspace == 1 else "ITU601",
                dst_color_range=context.color_range or None,
            )
            frame.pts, frame.time_base = time, fractions.Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path

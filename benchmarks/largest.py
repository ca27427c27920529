"""The largest pictures that the default limits allow, in the forms that cost the most memory."""

import io

from PIL import ExifTags, Image

SIDE, JPEG_SIDE = 8000, 16_000


def largest_pictures():
    """Each kind's name and file."""
    sideways = Image.Exif()
    sideways[ExifTags.Base.Orientation] = 6
    kinds = {
        "baseline JPEG": ("RGB", JPEG_SIDE, "JPEG", {}),
        "progressive CMYK JPEG": ("CMYK", SIDE, "JPEG", {"progressive": True}),
        "transparent PNG, turned": ("RGBA", SIDE, "PNG", {"exif": sideways, "compress_level": 1}),
        "transparent GIF": ("P", SIDE, "GIF", {"transparency": 0}),
        "floating-point TIFF": ("F", SIDE, "TIFF", {"compression": "tiff_lzw"}),
        "transparent AVIF": ("RGBA", SIDE, "AVIF", {"speed": 10, "subsampling": "4:4:4"}),
        "transparent WebP": ("RGBA", SIDE, "WEBP", {"lossless": True, "method": 0}),
    }
    for name, (mode, side, format, options) in kinds.items():
        ramp = Image.linear_gradient("L")
        image = ramp.convert(mode)
        if mode == "RGBA":
            image.putalpha(ramp)
        image.resize((side, side), Image.Resampling.NEAREST).save(
            file := io.BytesIO(), format, **options
        )
        yield name, file.getvalue()

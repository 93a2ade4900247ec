"""The speeds as an SVG chart: one bar for each workload, on a logarithmic axis, from 1x."""

import math

_LEFT, _ROW, _OCTAVE = 150, 22, 100  # Pixels.


def of(speeds):
    low = min(-1, math.floor(math.log2(min(speeds.values()))))
    high = max(1, math.ceil(math.log2(max(speeds.values()))))
    width, bottom = _LEFT + _OCTAVE * (high - low) + 50, _ROW * (len(speeds) + 1.5)

    def place(speed):
        return round(_LEFT + _OCTAVE * (math.log2(speed) - low))

    def text(x, y, anchor, words):
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>'

    parts = [text(width / 2, 18, "middle", "Speed of unchanged code over the fastest port")]
    for speed in (2.0**k for k in range(low, high + 1)):
        colour = "#333" if speed == 1 else "#ddd"
        parts.append(f'<path d="M{place(speed)} 28V{bottom}" stroke="{colour}"/>')
        parts.append(text(place(speed), bottom + 16, "middle", f"{speed:g}x"))
    for row, name in enumerate(sorted(speeds, key=speeds.get, reverse=True)):
        y, speed = _ROW * (row + 2), speeds[name]
        colour = "#2a6fb0" if speed >= 1 else "#c8542b"
        bar = f"M{place(1)} {y}H{place(speed)}"
        parts.append(f'<path d="{bar}" stroke="{colour}" stroke-width="14"/>')
        parts.append(text(_LEFT - 10, y + 4, "end", name))
        parts.append(text(place(max(speed, 1)) + 5, y + 4, "start", f"{speed:.2f}"))
    size = f'width="{width}" height="{bottom + 26}"'
    heading = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([heading, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])

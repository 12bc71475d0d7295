"""Vessels drawn from their equations, with their exact measurements."""

import numpy as np
from scipy.spatial import KDTree

SIDE = 520


def transform_points(points, degrees):
    angle = np.radians(degrees)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return points @ rotation + (SIDE / 2 + 0.31, SIDE / 2 - 0.17)


def draw_tube(points, widths, flat_ends=False):
    """Every pixel whose centre is within half the width of the nearest point of the curve."""
    mask, widths = np.zeros((SIDE, SIDE), bool), np.broadcast_to(widths, len(points))
    margin = int(widths.max() / 2) + 4
    for x, y in points[::8].astype(int):
        mask[max(y - margin, 0) : y + margin, max(x - margin, 0) : x + margin] = True
    distances, nearest = KDTree(points).query(np.argwhere(mask)[:, ::-1])
    inside = distances <= widths[nearest] / 2
    if flat_ends:
        inside &= (nearest > 0) & (nearest < len(points) - 1)
    mask[mask] = inside
    return mask


def sample_ray(start, degrees, length):
    heading = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return start + np.linspace(0, length, 2000)[:, None] * heading


def sample_line():
    return sample_ray((-200, 0), 0, 400)


def sample_arc(radius):
    angles = np.linspace(-1, 1, 2000) * min(200 / radius, np.pi / 2)
    return radius * np.c_[np.sin(angles), np.cos(angles) - 0.7]


def sample_wave(amplitude, turns):
    x = np.linspace(0, 1, 4001)
    return np.c_[400 * x - 200, amplitude * np.sin(np.pi * turns * x)]


def compute_length(points):
    return np.hypot(*np.diff(points, axis=0).T).sum()


def generate_curve_cases(angles, widths):
    for index, (degrees, width) in enumerate((a, w) for a in angles for w in widths):
        curves = [
            (sample_line(), 0),
            (sample_arc(110), 1),
            (sample_arc(220), 1),
            (sample_wave(30, 4), 4),
            (sample_wave(14, 8), 8),
        ]
        for points, turns in curves:
            length = compute_length(points)
            expected = {
                "vessel_length_px": length,
                "mean_width_px": width,
                "tortuosity": length / compute_length(points[[0, -1]]),
            }
            if turns:
                headings = np.unwrap(np.angle(np.diff(points, axis=0) @ (1, 1j)))
                expected["curvature_per_px"] = np.abs(np.diff(headings)).sum() / length
            if turns > 1:
                excess = expected["tortuosity"] - 1
                expected["tortuosity_density"] = (turns - 1) * excess / length
            yield draw_tube(transform_points(points, degrees), width, flat_ends=index % 2), expected


def generate_bifurcation_cases(angles, widths):
    for degrees, width in ((a, w) for a in angles for w in widths):
        for branching_angle in (50, 80, 110):
            arms = [
                (180, width),
                (branching_angle / 2, 0.8 * width),
                (-branching_angle / 2, 0.8 * width),
            ]
            masks = [
                draw_tube(transform_points(sample_ray((0, 0), heading, 200), degrees), w)
                for heading, w in arms
            ]
            expected = {
                "vessel_length_px": 600,
                "mean_width_px": 2.6 * width / 3,
                "tortuosity": 1,
                "bifurcations": 1,
                "branching_angle_deg": branching_angle,
            }
            yield np.any(masks, axis=0), expected


def draw_stenosis(degrees, width, percent, taper=0.0):
    """A straight tube with a cosine-shaped narrowing of 60 pixels in its middle."""
    x = sample_line()[:, 0]
    narrowing = np.where(abs(x) < 30, (1 + np.cos(np.pi * x / 30)) / 2, 0) * percent / 100
    widths = width * (1 - taper * x / 400) * (1 - narrowing)
    return draw_tube(transform_points(sample_line(), degrees), widths)


def draw_radial_vessels(artery_widths, vein_widths, disc_radius=60):
    """Alternating red and blue vessels that radiate from a central disc."""
    vessels = [(w, 0) for w in artery_widths] + [(w, 2) for w in vein_widths]
    image = np.zeros((SIDE, SIDE, 3), np.uint8)
    for index, (width, channel) in enumerate(vessels[::2] + vessels[1::2]):
        points = transform_points(
            sample_ray((disc_radius, 0), 0, 180), 7 + 360 * index / len(vessels)
        )
        image[draw_tube(points, width), channel] = 255
    return image, (SIDE / 2 + 0.31, SIDE / 2 - 0.17, disc_radius)

"""Furnished backdrops. Each has a floor at z = 0, a back wall at y = 1.6, and a clear middle."""

from crlkit.scenes.solid.stage import Material, Solid, ball, block, box, ground, rod, shadowless, solid, turn

WALL = 1.6
WOOD, WHITE = Material((0.55, 0.38, 0.24), "wood"), Material((0.93, 0.93, 0.9))


def _room(wall: Material, floor: Material, *furniture: Solid) -> list[Solid]:
    back = solid("floor", (0, WALL, 2), (4, 4, 1), wall, turn(x=90))
    return shadowless(*furniture, back, ground(floor, reach=4))


def _hung(x: float, z: float, width: float, height: float, picture: Material) -> list[Solid]:
    frame = box((x, WALL, z), (width / 2 + 0.05, 0.02, height / 2 + 0.05), WHITE)
    return [box((x, WALL, z), (width / 2, 0.03, height / 2), picture), frame]


def _living_room() -> list[Solid]:
    cloth = Material((0.28, 0.3, 0.34), gloss=0)
    return _room(
        Material((0.5, 0.66, 0.7)),
        Material((0.8, 0.66, 0.5), "planks"),
        block((0.5, 0.9, 0), (2.1, WALL, 0.42), cloth),
        block((0.5, 1.35, 0), (2.1, WALL, 0.85), cloth),
        block((0.35, 0.85, 0), (0.55, WALL, 0.62), cloth),
        rod((-1.25, 1.2, 0), (-1.25, 1.2, 1.4), 0.02, cloth),
        rod((-1.25, 1.2, 1.4), (-1.25, 1.2, 1.7), 0.2, Material((1, 0.92, 0.7), glows=True), "taper"),
        *_hung(1.25, 1.55, 0.7, 0.5, Material((0.85, 0.55, 0.3), "speckle")),
    )


def _shop() -> list[Solid]:
    colours = ((0.85, 0.35, 0.3), (0.3, 0.5, 0.8), (0.9, 0.8, 0.35), (0.8, 0.8, 0.85))
    shelves = [(x, z) for x in (-1.35, 1.35) for z in (0.4, 1, 1.6)]
    return _room(
        Material((0.56, 0.68, 0.52)),
        Material((0.85, 0.85, 0.83), "tiles"),
        *(box((x, 1.42, z), (0.5, 0.18, 0.025), WHITE) for x, z in shelves),
        *(
            box((x + 0.22 * side, 1.42, z + 0.14), (0.15, 0.12, 0.12), Material(colours[(number + side) % 4]))
            for number, (x, z) in enumerate(shelves)
            for side in (-1, 1)
        ),
    )


def _kitchen() -> list[Solid]:
    return _room(
        Material((0.52, 0.6, 0.8)),
        Material((0.72, 0.76, 0.8), "tiles"),
        block((-2.4, 1, 0.8), (-0.5, WALL, 0.86), WOOD),
        *(box((x, 1.32, 0.4), (0.29, 0.28, 0.4), WHITE) for x in (-2.05, -1.45, -0.85)),
        *(
            box((1.4, 1.3, z), (0.32, 0.3, h), Material((0.8, 0.82, 0.85)))
            for z, h in ((0.56, 0.56), (1.45, 0.3))
        ),
        *_hung(-1.35, 1.6, 0.8, 0.7, Material((0.72, 0.88, 1), glows=True)),
    )


def _loft() -> list[Solid]:
    return _room(
        Material((0.66, 0.62, 0.62), "bricks"),
        Material((0.55, 0.58, 0.6), "speckle"),
        rod((1.25, 1.2, 0.4), (1.25, 1.2, 0), 0.22, Material((0.75, 0.38, 0.22)), "taper"),
        ball((1.25, 1.2, 0.7), 0.36, Material((0.2, 0.52, 0.22), "speckle")),
        block((-1.7, WALL - 0.05, 0), (-0.9, WALL, 2), WOOD),
    )


ROOMS = {"living_room": _living_room(), "shop": _shop(), "kitchen": _kitchen(), "loft": _loft()}

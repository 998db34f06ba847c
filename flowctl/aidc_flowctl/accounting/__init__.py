"""Loss and delay by alternate marking (RFC 9341), and what to make of them. No sockets or clocks.

marking ──► where to count        counters ──► spans ──► loss ──► figures ──► history
stamps ──► delay ─────────────────────────────────────────┘          └──────► health
"""

"""Source files as bytes, as syntax trees and as patches."""

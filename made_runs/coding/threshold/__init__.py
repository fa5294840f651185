"""The uncertainty above which a report needs review, and what that threshold promises."""

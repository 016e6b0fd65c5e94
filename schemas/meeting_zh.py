from typing import Literal

from pydantic import BaseModel, Field


class 会议通知(BaseModel):
    """一则会议通知的要点。"""

    主题: str = Field(description="会议要讨论的事情")
    时间: str = Field(description="开会的时间，照原文填写")
    地点: str | None = Field(None, description="开会的地点")
    参会人: list[str] = Field(description="需要参加的人的姓名")
    紧急程度: Literal["普通", "紧急"] = Field(description="这次会议是否紧急", json_schema_extra={"x-judgement": True})


TITLE = "会议通知"
SCHEMA = 会议通知
SAMPLES = (
    "请沈嘉禾、陆知遥于周三下午两点到三楼小会议室，讨论春季新品的包装方案。",
    "支付系统出现故障，请顾南星和许望舒今晚八点务必上线，商量抢修安排。",
)
